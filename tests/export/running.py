"""Export something, and run the file with onnxruntime alone."""

import json

import onnxruntime

import lookalike as la


class Running:
    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(path, options)
        self.inputs = [port.name for port in self.session.get_inputs()]
        self.outputs = [port.name for port in self.session.get_outputs()]
        stored = self.session.get_modelmeta().custom_metadata_map
        self.metadata = {key: json.loads(value) for key, value in stored.items()}

    def __call__(self, *arrays, **named):
        return self.session.run(None, named or dict(zip(self.inputs, arrays, strict=True)))


def exported(folder, model, *example, **options):
    return Running(la.to_onnx(model, folder / "model.onnx", *example, **options).path)
