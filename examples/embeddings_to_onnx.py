"""From embeddings to their most similar rows, and on to one ONNX file that finds the same rows.

python examples/embeddings_to_onnx.py [VECTORS.npy] [-o embeddings.onnx]
"""

import argparse

import numpy as np
import onnxruntime

import lookalike as la

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("vectors", nargs="?", help="a .npy file of rows; by default, random ones")
parser.add_argument("-o", "--output", default="embeddings.onnx")
arguments = parser.parse_args()

if arguments.vectors:
    vectors = np.load(arguments.vectors).astype(np.float32)
else:
    vectors = np.random.default_rng(0).normal(size=(20_000, 128)).astype(np.float32)
queries, rows = vectors[:3], vectors[3:]

# One search needs no index.
similarities, indices = la.top_similar(queries, rows, k=5)
print(f"The most similar rows:\n{indices}\nTheir cosines:\n{similarities.round(4)}\n")

# An index serves many searches, and can be exported.
print(la.to_onnx(la.Index(rows, metric="cosine"), arguments.output, k=5, progress=True))

# From here on, only onnxruntime is needed. A cosine distance is 1 − the similarity.
session = onnxruntime.InferenceSession(arguments.output)
distances, found = session.run(None, {"queries": queries})
np.testing.assert_array_equal(found, indices)
np.testing.assert_allclose(1 - distances, similarities, atol=1e-12)
print("\nonnxruntime finds the same rows.")
