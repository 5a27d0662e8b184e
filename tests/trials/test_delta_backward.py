"""flash-linear-attention's backward, as it ships, against the catalogue's budget."""

import kassay
import torch
from fla.ops.gated_delta_rule import chunk_gated_delta_rule


def test_fla_passes_the_contract():
    def gradients(q, k, v, g, beta, dy, scale):
        inputs = [x.detach().requires_grad_() for x in (q, k, v, g, beta)]
        with torch.enable_grad():
            y, _ = chunk_gated_delta_rule(*inputs, scale=scale, use_qk_l2norm_in_kernel=True)
            return torch.autograd.grad(y, inputs, dy)

    sizes = {"heads": 2, "group": 1, "key_size": 32, "value_size": 32}
    result = kassay.check(
        "delta_rule_chunked_backward",
        gradients,
        arrays="torch:cuda",
        outputs=["dq", "dk", "dv", "dg", "dbeta"],
        dtypes=["bf16"],
        as_={"g": "f32", "dg": "f32"},
        fixed=sizes | {"l2norm": True, "eps": 1e-6},
        where="batch > 0 && batch <= 3 && steps > 0 && steps <= 200",
    )
    assert any(one["check"] == "value" and one["cases"] > 0 for one in result.report["results"])
