"""A user's own export of a module, run in onnxruntime."""

import io
import warnings

import onnxruntime
import torch


def exported(module, examples, opset):
    """The module as a function of arrays, with every row count dynamic.

    `opset` None means the dynamo exporter, and a number the TorchScript one.
    """
    names = [f"input_{number}" for number in range(len(examples))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", torch.jit.TracerWarning)
        if opset is None:
            shapes = [{0: torch.export.Dim.DYNAMIC}] * len(examples)
            options = {"dynamo": True, "dynamic_shapes": shapes, "verbose": False}
            program = torch.onnx.export(module.eval(), examples, input_names=names, **options)
            graph = program.model_proto.SerializeToString()
        else:
            axes = {name: {0: f"{name}_rows"} for name in names}
            options = {"dynamo": False, "dynamic_axes": axes, "opset_version": opset}
            torch.onnx.export(module, examples, file := io.BytesIO(), input_names=names, **options)
            graph = file.getvalue()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, settings)
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))
