"""Where the paper's networks may compute in bfloat16, and where they must not.

An unamplified dark frame holds values of 1e-5 to 1e-2. A convolution adds a bias of about 0.1 to
them, and bfloat16 keeps under three digits of the sum. So the frame would vanish in any layer that
comes before the network has amplified it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def half_precision(device: torch.device) -> bool:
    """Whether bfloat16 is the default here. On a CPU without it, it is ten times slower."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Float32 under any autocast. A GPU's TF32 is switched off too: it keeps only three digits."""
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed
