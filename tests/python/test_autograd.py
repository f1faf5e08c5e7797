"""Derivatives of every order and mode, and the function transforms."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close

import support
from lamina.torch import functional
from support import COMPLEX, CONVOLUTIONS, EXAMPLES, example, output_and_gradients

every_function = pytest.mark.parametrize("name", EXAMPLES)
ONCE_DIFFERENTIABLE = ["contrast_norm", "project_modulus2"]
WITHOUT_FORWARD_MODE = [*ONCE_DIFFERENTIABLE, "channel_max_pool"]
TWICE_DIFFERENTIABLE = [name for name in EXAMPLES if name not in ONCE_DIFFERENTIABLE]


@every_function
def test_gradcheck(name, device):
    ours, _, tensors = example(name, device, requires_grad=True)
    assert torch.autograd.gradcheck(ours, tensors, check_batched_grad=name == "conv2d")


@pytest.mark.parametrize("name", TWICE_DIFFERENTIABLE)
def test_double_backward(name, device):
    ours, _, tensors = example(name, device, requires_grad=True)
    assert torch.autograd.gradgradcheck(ours, tensors, fast_mode=name in COMPLEX)


@pytest.mark.parametrize("name", ONCE_DIFFERENTIABLE)
def test_a_missing_second_derivative_raises(name, device):
    ours, _, (x, *others) = example(name, device, requires_grad=True)

    def loss(x):
        return ours(x, *others).square().real.sum()

    (gradient,) = torch.autograd.grad(loss(x), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="has no derivative"):
        gradient.real.sum().backward()
    with pytest.raises(NotImplementedError, match="has no derivative"):
        func.grad(lambda x: func.grad(loss)(x).real.sum())(x)


@pytest.mark.hands_over
@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in WITHOUT_FORWARD_MODE])
def test_forward_mode(name, device):
    ours, stock, tensors = example(name, device)
    tangents = tuple(example(name, device)[2])
    expected = func.jvp(stock, tuple(tensors), tangents)
    assert_close(func.jvp(ours, tuple(tensors), tangents), expected)
    with forward_ad.dual_level():
        output = ours(*map(forward_ad.make_dual, tensors, tangents))
        assert_close(tuple(forward_ad.unpack_dual(output)), expected)


@pytest.mark.parametrize("name", WITHOUT_FORWARD_MODE)
def test_a_missing_forward_mode_derivative_raises(name, device):
    ours, _, (x, *others) = example(name, device)
    for function in (ours, func.vmap(ours, (0, *[None] * len(others)))):
        x = x if function is ours else torch.stack([x, x])
        with pytest.raises(NotImplementedError, match="forward-mode"):
            func.jvp(lambda x, function=function: function(x, *others), (x,), (x,))


@pytest.mark.hands_over
@pytest.mark.parametrize("name", ["conv2d", "local_conv2d", "max_pool2d", "softmax", "elu"])
def test_hessian(name):
    ours, stock, (x, *others) = example(name, "cpu")
    assert_close(
        *(func.hessian(lambda x, f=f: f(x, *others).sin().sum())(x) for f in (ours, stock))
    )


@pytest.mark.parametrize("name", [name for name in TWICE_DIFFERENTIABLE if name not in COMPLEX])
def test_a_vectorised_hessian(name):
    ours, stock, (x, *others) = example(name, "cpu")

    def hessian(function, vectorize):
        return torch.autograd.functional.hessian(
            lambda x: function(x, *others).sin().sum(), x, vectorize=vectorize
        )

    # PyTorch 2.11 cannot vectorise that of its own group norm.
    assert_close(hessian(ours, True), hessian(stock, False))


@pytest.mark.hands_over
@pytest.mark.parametrize("name", TWICE_DIFFERENTIABLE)
def test_a_gradient_that_has_a_tangent(name):
    ours, _, (x, *others) = example(name, "cpu", requires_grad=True)
    y = ours(x, *others)
    dy, tangent = torch.randn_like(y), torch.randn_like(y)
    expected = torch.autograd.grad(y, x, tangent, retain_graph=True)[0]
    with forward_ad.dual_level():
        (dx,) = torch.autograd.grad(y, x, forward_ad.make_dual(dy, tangent))
        assert_close(forward_ad.unpack_dual(dx).tangent, expected)


def gradients_of(function, count):
    def loss(*inputs):
        output = function(*inputs)
        return (output.real + 2 * output.imag if output.is_complex() else output).sin().sum()

    return func.grad(loss, tuple(range(count)))


@every_function
def test_func_grad(name, device):
    ours, stock, tensors = example(name, device)
    assert_close(*(gradients_of(one, len(tensors))(*tensors) for one in (ours, stock)))


@pytest.mark.parametrize("name", TWICE_DIFFERENTIABLE)
def test_nested_func_grad(name):
    ours, stock, tensors = example(name, "cpu")

    def second(function):
        first = gradients_of(function, len(tensors))
        return gradients_of(lambda *inputs: first(*inputs)[0], len(tensors))(*tensors)

    assert_close(second(ours), second(stock))


MAPPED_AXES = [
    (name, axes)
    for name, (shapes, _) in EXAMPLES.items()
    for axes in [
        (1,),
        (1, None),
        (None, 2),
        (1, None, None),
        (None, 0, None),
        (None, None, 0),
        (0, -1, 1),
    ]
    if len(axes) == len(shapes)
]


@pytest.mark.filterwarnings("error:There is a performance drop.*lamina")
@pytest.mark.parametrize(("name", "axes"), MAPPED_AXES)
def test_vmap(name, axes, device):
    ours, stock, _ = example(name, device)
    samples = [example(name, device)[2] for _ in range(3)]
    mapped = []
    for place, axis in enumerate(axes):
        if axis is None:
            for sample in samples:
                sample[place] = samples[0][place]
        stacked = [sample[place] for sample in samples]
        mapped.append(stacked[0] if axis is None else torch.stack(stacked, axis))

    assert_close(func.vmap(ours, axes)(*mapped), torch.stack([stock(*one) for one in samples]))
    each = [gradients_of(stock, len(axes))(*one) for one in samples]
    expected = tuple(map(torch.stack, zip(*each, strict=True)))
    assert_close(func.vmap(gradients_of(ours, len(axes)), axes)(*mapped), expected)


@pytest.mark.parametrize("name", [*CONVOLUTIONS, "max_pool2d"])
def test_per_sample_gradients_of_unbatched_images(name):
    ours, stock, tensors = example(name, "cpu")
    axes = (0, None, None)[: len(tensors)]
    assert_close(
        *(func.vmap(gradients_of(one, len(axes)), axes)(*tensors) for one in (ours, stock))
    )


@every_function
def test_backward_through_vmap(name):
    ours, stock, (x, *others) = example(name, "cpu", requires_grad=True)
    tensors, axes = [torch.stack([x, -x]), *others], (0, *[None] * len(others))
    assert_close(*(output_and_gradients(func.vmap(one, axes), tensors) for one in (ours, stock)))


@every_function
def test_lazy_views_are_honoured(name, device):
    ours, stock, tensors = example(name, device)
    views = [
        one.conj() if one.is_complex() else torch.complex(one, one).conj().imag for one in tensors
    ]
    assert all(view.requires_grad_().is_neg() or view.is_conj() for view in views)
    assert_close(output_and_gradients(ours, views), output_and_gradients(stock, views))

    x = tensors[0].requires_grad_()
    grad = torch._neg_view(torch.randn_like(ours(*tensors)))
    assert_close(*(torch.autograd.grad(one(*tensors), x, grad) for one in (ours, stock)))


def test_only_the_gradients_asked_for_are_computed():
    ours, _, (x, w, bias) = example("conv2d", "cpu")
    y = ours(x, w.requires_grad_(), bias)
    assert [grad is not None for grad in y.grad_fn.apply(y)[:3]] == [False, True, False]


def test_changing_a_saved_tensor_is_noticed():
    ours, _, (x, w, bias) = example("conv2d", "cpu")
    y = ours(x, w.requires_grad_(), bias)
    functional.relu(x, inplace=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.hands_over
def test_relu_in_place(device):
    x = torch.tensor([[-1.0, 2.0], [3.0, -4.0]], device=device, requires_grad=True)
    for part, expected in [(lambda y: y, [[0, 2], [2, 0]]), (lambda y: y[0], [[0, 2], [2, 2]])]:
        y = x * 2
        target = part(y)
        assert functional.relu(target, inplace=True) is target
        assert y[0].tolist() == [0, 4]
        assert torch.autograd.grad(y.sum(), x)[0].tolist() == expected
    with pytest.raises(RuntimeError, match="leaf"):
        functional.relu(x, inplace=True)
    assert x[0, 0] == -1


@pytest.mark.parametrize(
    ("name", "options"), [("elu_", (0.5,)), ("elu_", (-0.5,)), ("tanh_", ()), ("abs_", ())]
)
@pytest.mark.parametrize("part", [lambda y: y, lambda y: y[0]], ids=["whole", "view"])
@pytest.mark.hands_over
def test_other_activations_in_place(name, options, part, device):
    ours, stock = getattr(functional, name), getattr(support.stock, name[:-1])
    x = torch.randn(2, 5, dtype=torch.float64, device=device, requires_grad=True)

    def overwritten(x):
        target = part(x * 2)
        assert ours(target, *options) is target
        return target

    expected = output_and_gradients(lambda x: stock(part(x * 2), *options), [x])
    assert_close(output_and_gradients(overwritten, [x]), expected)
    assert_close(overwritten(x.detach()), expected[0])
    assert torch.autograd.gradgradcheck(overwritten, x, fast_mode=True)
