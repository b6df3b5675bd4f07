"""The CAAE as a torch module."""

from torch import Tensor, nn

from agetool.networks.caae import Caae


class TrainableCaae(Caae, nn.Module):
    """A `Caae` whose TRAINED tensors are parameters, and whose others are buffers."""

    def __init__(self, given: dict[str, Tensor]) -> None:
        nn.Module.__init__(self)
        for name in self.tensor_names():
            tensor = given[name].float() if given[name].is_floating_point() else given[name]
            if name in self.TRAINED:
                self.register_parameter(name, nn.Parameter(tensor))
            else:
                self.register_buffer(name, tensor)
