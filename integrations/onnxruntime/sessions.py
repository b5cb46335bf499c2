"""Opens sessions with the plug-in that AXNORM_ORT names, for the tests and the benchmark."""

import ctypes
import os

import onnxruntime

PLUGIN = os.environ["AXNORM_ORT"]

# Holding it also keeps the count from starting anew when the runtime lets go of the library.
_library = ctypes.CDLL(PLUGIN)
_library.axnorm_ort_calls.restype = ctypes.c_uint64


def options_with_plugin(skip_norms: bool = False) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    if skip_norms:
        options.add_session_config_entry("axnorm.skip_norms", "1")
    options.register_custom_ops_library(PLUGIN)
    return options


def calls() -> int:
    """How many nodes the plug-in has run."""
    return int(_library.axnorm_ort_calls())
