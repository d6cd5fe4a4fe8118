"""The `sied-synth` command."""

import logging
from typing import Any

import click

from sied_synth.cli import process
from sied_synth.cli.ablate import ablate
from sied_synth.cli.calibrate import calibrate
from sied_synth.cli.cameras import cameras
from sied_synth.cli.compare import compare
from sied_synth.cli.demo import demo, simulate
from sied_synth.cli.estimate_lux import estimate_lux
from sied_synth.cli.evaluate import evaluate
from sied_synth.cli.generate import generate
from sied_synth.cli.inspect import inspect
from sied_synth.cli.restoration import export, restore, train
from sied_synth.cli.verify import verify_kl
from sied_synth.errors import InputError


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from sied_synth.progress import stderr

        stderr.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else None)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"{error}. Finished work is kept.") from error
        except KeyboardInterrupt:
            raise click.ClickException("Stopped. Run the same command again to go on.") from None


@click.group(
    cls=_Commands,
    commands=[
        ablate,
        calibrate,
        cameras,
        compare,
        demo,
        estimate_lux,
        evaluate,
        generate,
        inspect,
        export,
        restore,
        simulate,
        train,
        verify_kl,
    ],
    context_settings={"show_default": True, "max_content_width": 100},
)
@click.version_option(package_name="sied-synth")
@click.pass_context
def main(context: click.Context) -> None:
    """Paired RAW training data for extreme darkness, from a camera's own dark frames.

    \b
    With a dark photo:     sied-synth restore PHOTO
    With photographs:      sied-synth generate --profile sony-a7s2 --photos FOLDER
    With your own camera:  sied-synth calibrate, then generate, then verify-kl
    With none of these:    sied-synth demo
    """
    process.collect_garbage_seldom()
    if context.invoked_subcommand in (generate.name, verify_kl.name, demo.name):
        process.prepare_for_many_scenes()
    log = logging.getLogger("sied_synth")
    log.handlers, log.propagate = [_ToStderr()], False
    log.setLevel(logging.INFO)
