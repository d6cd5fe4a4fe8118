"""Where a dataset's files go, and how they are encoded.

To add a layout, write a subclass of `Layout` in a file here and name it in `LAYOUTS`.
"""

from sied_synth.arguments import one_of
from sied_synth.dataset.documents import DatasetDocument
from sied_synth.dataset.layouts.base import Layout
from sied_synth.dataset.layouts.native import NativeLayout
from sied_synth.dataset.layouts.sied import SiedLayout

LAYOUTS: dict[str, type[Layout]] = {"native": NativeLayout, "sied": SiedLayout}


def layout_of(document: DatasetDocument) -> Layout:
    return LAYOUTS[one_of("layout", document.settings.layout, LAYOUTS)](document)
