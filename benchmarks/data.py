"""The real data that the benchmarks use. docs/speed.md says where each set comes from."""

import gzip
import os
from pathlib import Path

import numpy as np
import polars as pl

DATA = Path(os.environ.get("LOOKALIKE_DATA", Path(__file__).parents[2] / "shared" / "data"))
CACHE = Path.home() / ".cache" / "lookalike-benchmarks"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist

# name: (file, separator, target, columns left out)
TABLES = {
    "ibm-aml": (
        "ibm-aml/hi_small_sample.csv",
        ",",
        "Is Laundering",
        ["Timestamp", "Account", "Account_duplicated_0"],
    ),
    "adult": ("adult/adult.csv", ",", "income", []),
    "bank": ("bank-marketing/bank-full.csv", ";", "y", []),
    "credit": ("credit-default/UCI_Credit_Card.csv", ",", "fraud", ["ID"]),
    "letter": ("letter/letter.tsv", "\t", "target", []),
    "housing": ("california-housing/housing.csv", ",", "median_house_value", []),
    "shuttle": ("shuttle/shuttle.tsv", "\t", "target", []),
}


def table(name: str) -> tuple[pl.DataFrame, str]:
    """A table and the name of its target."""
    file, separator, target, left_out = TABLES[name]
    frame = pl.read_csv(DATA / file, separator=separator, infer_schema_length=None).drop(left_out)
    if name == "ibm-aml":
        frame = frame.cast({"From Bank": pl.String, "To Bank": pl.String})
    return frame, target


def split(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Training and test rows: every fifth row is a test row."""
    test = np.arange(len(frame)) % 5 == 4
    return frame.filter(~test), frame.filter(test)


def standardised(name: str) -> tuple[np.ndarray, np.ndarray]:
    """A table as float32 rows, with numbers standardised and categories one-hot, and its target."""
    frame, target = table(name)
    features = frame.drop(target).fill_null(strategy="forward")
    numbers = features.select(pl.selectors.numeric()).to_numpy().astype(np.float64)
    blocks = [(numbers - numbers.mean(0)) / numbers.std(0)]
    blocks += [column.to_dummies().to_numpy() for column in features.select(pl.col(pl.String))]
    return np.ascontiguousarray(np.hstack(blocks), np.float32), frame[target].to_numpy()


def word2vec() -> np.ndarray:
    return np.load(DATA / "word2vec-26k" / "vectors.npy")


def fashion() -> tuple[np.ndarray, np.ndarray]:
    """Fashion-MNIST's 60,000 training images as float32 rows, and their labels."""

    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, -1, header)

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    return images.astype(np.float32), read("train-labels-idx1-ubyte.gz", 8)


def sentences() -> list[str]:
    return (DATA / "sentences-en" / "sentences.txt").read_text("utf-8").splitlines()


def minilm() -> np.ndarray:
    """The sentences as all-MiniLM-L6-v2 embeds them, in shuffled order. Cached after one run."""
    path = CACHE / "minilm.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, np.random.default_rng(0).permutation(_embed(sentences())))
    return np.load(path)


def _embed(lines: list[str]) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    repository = "Xenova/all-MiniLM-L6-v2"
    session = InferenceSession(hf_hub_download(repository, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    encodings = tokenizer.encode_batch(lines)
    tokens = [encoding.ids[: sum(encoding.attention_mask)] for encoding in encodings]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(lines), 384), np.float32)
    for length in np.unique(lengths):
        same = np.flatnonzero(lengths == length)
        for batch in np.array_split(same, -(-len(same) // 64)):
            ids = np.array([tokens[line] for line in batch])
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[batch] = session.run(None, feed)[0].mean(1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
