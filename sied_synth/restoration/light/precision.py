"""Where training in bfloat16 pays. Restoring is always in float32."""

import torch

_ON_THIS_CPU: bool = torch.cpu._is_avx512_bf16_supported()


def has_fast_bfloat16(device: torch.device) -> bool:
    """It doubles the speed of hardware that has it, and is ten times slower on any other."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and _ON_THIS_CPU
