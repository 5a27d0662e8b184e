"""A backward as autograd really drives it: after a sum, with frozen inputs, and twice."""

import kassay
import pytest
import torch


def scaled(x, w):
    return x * w


def kernel(fault):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x, w):
            if fault == "packed w":
                w = w.as_strided(w.shape, [1])
            context.save_for_backward(x.clone(), w)
            return x * w

        @staticmethod
        def backward(context, dy):
            x, w = context.saved_tensors
            wants_dx, wants_dw = context.needs_input_grad
            if fault == "refuses":
                assert wants_dx and 0 not in dy.stride(), "not so"
            if fault == "expanded dy" and 0 in dy.stride():
                dy = dy / 2
            if "frozen x" in fault and not wants_dx or fault == "frozen w" and not wants_dw:
                return None, None
            if "wrong dx" in fault and not wants_dw:
                return dy, None
            dw = (dy * x).sum(0) * (wants_dx or fault != "wrong when frozen")
            if fault == "spends x":
                x.data.zero_()
            return dy.contiguous().mul_(w) if fault == "spends dy" else dy * w, dw

    return lambda x, w: Function.apply(x, w)


def check(fault, **keys):
    keys |= {"inputs": {"x": "rows, cols", "w": "cols"}, "where": ["rows <= 5", "cols <= 40"]}
    return kassay.check(scaled, kernel(fault), dtypes="f32", arrays="torch", jobs=1, **keys)


def scope_of(result):
    lines = [one for one in result.text.splitlines() if one.startswith("scope:")]
    return [one for one in lines if "no kernel" not in one and "only where" not in one]


def test_a_sound_backward_has_nothing_in_its_scope():
    assert not scope_of(check(""))


@pytest.mark.parametrize(
    ("fault", "way", "gradient"),
    [("expanded dy", "summed", "d"), ("frozen x", "x_apart", "dw"), ("frozen w", "x_apart", "dx")],
)
def test_a_backward_that_is_wrong_in_one_way_fails(fault, way, gradient):
    with pytest.raises(kassay.CheckFailed, match=rf"(?s)autograd={way}.*found +{gradient}"):
        check(fault, gradients=True)


def test_a_wrong_gradient_beside_a_frozen_input_fails_by_default():
    with pytest.raises(kassay.CheckFailed, match="autograd=x_apart"):
        check("wrong when frozen")


def test_one_lost_gradient_does_not_excuse_the_others():
    with pytest.raises(kassay.CheckFailed, match=r"(?s)autograd=._apart.*found +dx"):
        check("frozen x, wrong dx")


@pytest.mark.parametrize("is_sound", [True, False])
def test_an_output_may_go_unused(is_sound):
    class Both(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.set_materialize_grads(False)
            return 2 * x, 3 * x

        @staticmethod
        def backward(context, first, second):
            if first is None:
                return 3 * second
            return 2 * first + (3 * second if second is not None else 0 if is_sound else first)

    keys = {"inputs": {"x": "n"}, "where": "n <= 40", "dtypes": "f32", "outputs": ["y", "z"]}
    result = kassay.check(
        lambda x: (2 * x, 3 * x), Both.apply, arrays="torch", raises=False, **keys
    )
    assert result.passed == is_sound
    assert ("autograd=z_unused" in result.text) != is_sound


def test_a_modules_own_parameters_are_in_the_scope():
    norm = torch.nn.LayerNorm(8)
    keys = {"inputs": {"x": "rows, cols"}, "fixed": {"rows": 2, "cols": 8}, "dtypes": "f32"}
    result = kassay.check(norm, norm, arrays="torch", raises=False, **keys)
    assert "scope: the gradients of the module's weight, bias" in result.text


def test_a_function_that_takes_no_strides_gets_no_expanded_gradient():
    assert check("expanded dy", strided=False).passed


def test_ways_that_raise_are_in_the_scope():
    first, second = sorted(scope_of(check("refuses")))
    assert "does not take frozen inputs (it raised AssertionError: not so" in first
    assert "does not take the gradient of a sum" in second


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("frozen x", "no gradient for w while the other inputs are frozen"),
        ("spends dy", "overwrites the gradient"),
        ("spends x", "retain_graph"),
        ("packed w", "ignores the stride of w"),
    ],
)
def test_a_habit_passes_and_is_in_the_scope(fault, words):
    [line] = scope_of(check(fault))
    assert words in line
