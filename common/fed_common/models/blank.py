"""Building a network whose weights are about to be replaced, without drawing them first."""

from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_DRAWS = {
    Tensor.normal_,
    Tensor.uniform_,
    nn.init.normal_,
    nn.init.uniform_,
    nn.init.kaiming_uniform_,
}


class BlankWeights(TorchFunctionMode):
    """Under this, a weight that would be random is zero. Buffers are made as usual."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DRAWS and isinstance(weight := (args or [kwargs["tensor"]])[0], nn.Parameter):
            weight.detach().zero_()
            return weight
        return func(*args, **(kwargs or {}))
