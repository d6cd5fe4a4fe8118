"""Writing a light model as one ONNX graph, and making that graph's inputs."""

import copy
import io
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from sied_synth.arguments import as_path, output_folder
from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.errors import InputError
from sied_synth.frames.cfa import as_cfa
from sied_synth.frames.frame import Frame
from sied_synth.restoration.checkpoint import Checkpoint, as_checkpoint
from sied_synth.restoration.files import opened_arguments
from sied_synth.restoration.light.graph import Graph
from sied_synth.restoration.light.inference import measured_inputs
from sied_synth.restoration.light.inputs import GraphInputs
from sied_synth.restoration.restore import light_network
from sied_synth.sensor.profile import ProfileArgument
from sied_synth.storage.files import PathArgument
from sied_synth.storage.output import OutputFolder

_OPSET = 17
_FREE_SIDES = {
    "mosaic": {2: "height", 3: "width"},
    "gains": {2: "height_or_1", 3: "width_or_1"},
    "picture": {2: "height", 3: "width"},
}


def export(
    checkpoint: Checkpoint | PathArgument | None = None,
    out: PathArgument = "model.onnx",
    *,
    cfa: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a light model as one ONNX graph, from a mosaic of any size to its picture.

    Parameters
    ----------
    checkpoint : Checkpoint or path, optional
        As for `load_checkpoint`.
    out : path
        It ends in `.onnx`.
    cfa : str, optional
        The colour filters from the mosaic's first pixel on, such as "GRBG" or "mono". The default
        is those of the run's camera, and RGGB for the ready model.
    overwrite : bool
        Replace a graph that was exported before. No other file is ever replaced.

    Returns
    -------
    Path
        The file. `onnx_inputs` makes its inputs.

    Raises
    ------
    InputError
        If the model is not a light one, or `out` is in the way.

    Examples
    --------
    >>> ss.export("ready", "ready.onnx").name
    'ready.onnx'
    """
    out = as_path("out", out)
    if out.suffix != ".onnx":
        raise InputError(f"out is {out}. Expected a file name that ends in .onnx.")
    output = OutputFolder(output_folder("out", out.parent), "export")
    model = as_checkpoint(checkpoint, "cpu")
    own = "RGGB" if model.run.is_ready else model.run.sensor.split()[1]
    pattern, network = as_cfa(own if cfa is None else cfa, "export"), light_network(model, "export")
    graph = Graph(copy.deepcopy(network).cpu(), pattern).eval()
    rng = np.random.default_rng(0)
    example = Frame(rng.poisson(20, (75, 101)), pattern, white_dn=1000, black_dn=0)
    inputs = measured_inputs(Capture.of(example, None), network)[1]
    file = io.BytesIO()
    import_module("onnx")  # torch would hide that it is missing behind an error of its own
    # The tracing exporter needs no other package than onnx, and keeps the sizes free.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            graph,
            tuple(map(torch.from_numpy, inputs)),
            file,  # type: ignore[arg-type]
            input_names=list(GraphInputs._fields),
            output_names=["picture"],
            dynamic_axes=_FREE_SIDES,
            opset_version=_OPSET,
            dynamo=False,
        )
    return output.write(out.name, file.getvalue(), overwrite)


def onnx_inputs(
    frame: Frame,
    model: Checkpoint | PathArgument | None = None,
    profile: ProfileArgument | None = None,
) -> dict[str, Array]:
    """Measure a frame as `restore` does, and give the inputs of the graph that `export` writes.

    Parameters
    ----------
    frame : Frame
        With the CFA that the graph was exported for.
    model : Checkpoint or path, optional
    profile : Profile or path, optional
        Both as for `restore`.

    Returns
    -------
    dict of arrays
        By the inputs' names, for ONNX Runtime's `InferenceSession.run`.

    Raises
    ------
    InputError
        If the model is not a light one, or the frame is from another camera than the model's.

    Examples
    --------
    >>> frame = ss.read_frame("scenes/short/coffee.dng").crop(0, 0, 96, 64)
    >>> ss.onnx_inputs(frame, "ready")["mosaic"].shape
    (1, 1, 64, 96)
    """
    capture, model = opened_arguments(frame, model, profile)
    return measured_inputs(capture, light_network(model, "onnx_inputs"))[1]._asdict()
