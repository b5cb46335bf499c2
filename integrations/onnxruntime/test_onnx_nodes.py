"""ONNX's own node tests, through the plug-in in the real runtime."""

import importlib

import numpy as np
import onnxruntime
import pytest
from onnx.backend.test.case import node as node_cases
from onnx.backend.test.case import test_case

from sessions import calls, options_with_plugin

MODULES = {
    "LayerNormalization": "layernormalization",
    "RMSNormalization": "rmsnormalization",
    "InstanceNormalization": "instance_normalization",
    "GroupNormalization": "groupnormalization",
}
for module in MODULES.values():
    # Importing one makes its cases. collect_testcases would make every operator's, for minutes.
    importlib.import_module(f"{node_cases.__name__}.{module}")
# The expanded cases spell the operator out in others, and so never reach a norm's kernel.
CASES = [case for case in node_cases._NodeTestCases if "_expanded" not in case.name]


def test_every_operator_has_cases() -> None:
    assert {case.model.graph.node[0].op_type for case in CASES if case.model} == set(MODULES)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case: test_case.TestCase) -> None:
    assert case.model and case.data_sets
    session = onnxruntime.InferenceSession(case.model.SerializeToString(), options_with_plugin())
    names = [value.name for value in case.model.graph.input]
    for inputs, expected in case.data_sets:
        before = calls()
        outputs = session.run(None, dict(zip(names, inputs, strict=True)))
        assert calls() == before + 1
        for got, want in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(got, np.asarray(want), case.rtol, case.atol, strict=True)
