"""The back end of `torch.compile(model, backend="lamina")`.

In Dynamo's graph, `layer_scales` moves learned scales into weights, `calls` swaps PyTorch's layers
for Lamina's, and `freezing` may make the weights constant, with `model_guards` to watch them.
Autograd then traces the forward and backward passes into one graph without side effects, in which
a fusion is only a rewrite:

    lowering    gives each layer its fused operator, with nothing fused yet
    frames      spares a video decoder the copies around the frames that it keeps
    rewrites    replace padding and enlargement by the convolution's own
    forward     moves what follows a layer or a norm into it
    backward    does the same for their gradients
    expansions  does without the wide tensor between a 1 x 1 layer and its batch norm
    unwritten   lets Inductor's kernels apply the batch norms that only they read
    leftovers   return to Inductor what found nothing to fuse with
    small_work  gathers the casts of all weights, and the like, into a few kernels
    layouts     keeps images channels-last from end to end

Inductor compiles the rest, and `launches` has its code call our kernels directly. A frozen graph on
a CPU has `adoption` in place of `leftovers`, and `lists` then joins its kernels into a few calls.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule

from lamina.torch import _private
from lamina.torch._compile_cache import BUILD
from lamina.torch._compiler import (
    activations,
    adoption,
    backward,
    calls,
    expansions,
    forward,
    frames,
    freezing,
    launches,
    layouts,
    leftovers,
    lists,
    lowering,
    rewrites,
    small_work,
    tracing,
    unwritten,
)
from lamina.torch._compiler.graphs import apply_rules, fake_execution, kernels_of


class Fusion(_private.CustomGraphPass):
    def __init__(self, callers: Any, frozen: bool, listed: bool) -> None:
        """The caller's own pass, or a list of them, runs first."""
        self._frozen, self._listed = frozen, listed
        self._callers = (
            callers if isinstance(callers, (list, tuple)) else [callers] if callers else []
        )

    def __call__(self, graph: Graph) -> None:
        for one in self._callers:
            one(graph)
        with fake_execution(graph):
            layouts.remember(graph)
            apply_rules(graph, lowering.RULES)
            apply_rules(graph, frames.RULES)
            apply_rules(graph, rewrites.RULES)
            apply_rules(graph, forward.RULES)
            apply_rules(graph, backward.RULES)
            apply_rules(graph, expansions.RULES)
            apply_rules(graph, unwritten.RULES)
            apply_rules(graph, adoption.RULES if self._listed else leftovers.RULES)
            if not self._frozen:  # or Inductor does that work once, while it compiles
                small_work.gather(graph)
            layouts.choose(graph)
            for kernel in kernels_of(graph):
                launches.prepare(kernel)

    def uuid(self) -> Any:
        """None keeps the graph out of the caches. A list of plans ends with its process."""
        theirs = [getattr(one, "uuid", lambda: None)() for one in self._callers]
        return None if self._listed or None in theirs else (BUILD, self._frozen, *theirs)

    def __deepcopy__(self, _: Any) -> "Fusion":
        return self


def _compile_graph(listed: bool, graph: GraphModule, *arguments: Any, **options: Any) -> Any:
    """Of one pass, after fusion."""
    # No activation is left for our table to keep whole, and the caches refuse any but Inductor's.
    options.pop("get_decomp_fn", None)
    made = lists.gather(graph) if listed else []
    with _private.inductor_config.patch(frames.inductor_settings(graph.graph)):
        compiled = _private.compile_graph(graph, *arguments, **options)
    if made:
        compiled.lamina_lists = made  # which must live as long as it does
    return compiled


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    **_: Any,
) -> Callable[..., Any]:
    """mode and options are Inductor's."""
    settings = _private.Inductor(mode, options, None).config
    name, frozen = "joint_custom_post_pass", freezing.applies(settings)
    # A size that may vary comes as an input of its own, and a list serves one size.
    listed = frozen and all(isinstance(one, Tensor) and one.is_cpu for one in example_inputs)
    callers = settings.get(name) or getattr(_private.inductor_config, name)
    settings[name] = Fusion(callers, frozen, listed)
    calls.swap(graph, listed)
    launches.install()
    decompositions = {
        operator: rule
        for operator, rule in _private.decompositions().items()
        if operator not in activations.OPERATORS
    }
    compile = partial(
        _private.compile_fx,
        inner_compile=partial(_compile_graph, listed),
        config_patches=settings,
        decompositions=decompositions,
    )
    if frozen:
        return freezing.compile_frozen(compile, graph, example_inputs)
    return compile(graph, example_inputs)


def _reset() -> None:
    if torch.cuda.is_initialized():
        _private.reset_cudagraph_trees()


backend.reset = _reset  # type: ignore[attr-defined]
tracing.allow_comparisons_with_strings()  # torch.compile loads this module before it traces
