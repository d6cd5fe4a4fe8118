"""`python -m sied_synth.cli`, for launchers such as torchrun."""

from sied_synth.cli.main import main

main()
