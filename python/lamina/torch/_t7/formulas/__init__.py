"""The layers that are a plain function of their input and their fields.

A table is a list. Axes and indices count from 0, or from the end. `rank` is that of an input
without a batch, where the layer knows it. Pickled models refer to these functions and their
parameters by name, so those names stay.
"""

from typing import Any

from torch import Tensor, nn

from lamina.torch._t7.formulas import arithmetic, containers, neighbourhoods, shapes, tables

_FORMULAS = {
    name: formula
    for module in (arithmetic, containers, neighbourhoods, shapes, tables)
    for name, formula in vars(module).items()
    if getattr(formula, "__module__", None) == module.__name__
}


class Layer(nn.Module):
    """Calls the function that `formula` names, with the input and the settings.

    Settings are attributes, so those that are tensors and modules are the layer's own. A function
    that wants to know whether the layer is training gets the setting `training=True`.
    """

    def __init__(self, formula: str, **settings: Any) -> None:
        super().__init__()
        self.class_name = self.formula = formula
        self.setting_names = tuple(settings)
        for name, value in settings.items():
            if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.setting_names}

    def forward(self, input: Any) -> Any:
        return _FORMULAS[self.formula](input, **self.settings())

    def _get_name(self) -> str:
        return self.class_name

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in self.setting_names if name != "training"}
        shown = (name for name in values if not isinstance(values[name], Tensor | nn.Module | None))
        return ", ".join(f"{name}={values[name]}" for name in shown)
