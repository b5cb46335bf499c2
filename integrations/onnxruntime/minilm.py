"""Checks all-MiniLM-L6-v2's embeddings through the plug-in, and times it against the runtime alone.

Downloads the model, 90 MB. The exit status is nonzero if the embeddings differ, or if the plug-in
ran no node.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime.transformers.optimizer import optimize_model

from sessions import calls, options_with_plugin

Feeds = dict[str, NDArray[np.int64]]

MODEL = "Xenova/all-MiniLM-L6-v2"
# Each is one token of the model's vocabulary.
WORDS = (
    "a norm takes the mean and the variance of each row , and then scales it . the river rose "
    "overnight , so the ferry stayed in port until noon . bread needs flour , water and time ."
)
# Sentences and tokens in each: a query, and a batch of passages.
BATCHES = ((1, 16), (8, 128))
SECONDS_PER_ROW = 4
# Of an element of a unit vector. The runtime's own rounding makes most of the difference.
TOLERANCE = 1e-5


def feeds_of(sentences: int, length: int) -> Feeds:
    """Each sentence starts at another word, and the later ones are padded."""
    tokenizer = json.loads(Path(hf_hub_download(MODEL, "tokenizer.json")).read_bytes())
    words = WORDS.split() * 8
    ids = np.zeros((sentences, length), np.int64)
    for i, row in enumerate(ids):
        sentence = ["[CLS]", *words[3 * i :][: length - 2 - i], "[SEP]"]
        row[: len(sentence)] = [tokenizer["model"]["vocab"][word] for word in sentence]
    mask = (ids != 0).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def open_session(path: str, options: Any, threads: int) -> onnxruntime.InferenceSession:
    options.intra_op_num_threads = threads
    # Otherwise one session's idle workers would spin through the other's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


def embed(session: onnxruntime.InferenceSession, feeds: Feeds) -> NDArray[np.float64]:
    total = (session.run(None, feeds)[0] * feeds["attention_mask"][..., None]).sum(1)
    return np.asarray(total / np.linalg.norm(total, axis=1, keepdims=True))


def seconds_of(session: onnxruntime.InferenceSession, feeds: Feeds) -> float:
    session.run(None, feeds)  # brings this session's weights back into the cache
    start = time.perf_counter()
    session.run(None, feeds)
    return time.perf_counter() - start


def compare(title: str, path: str, skip_norms: bool, threads: int) -> bool:
    """Prints a row for each batch, and returns whether all were right."""
    alone = open_session(path, onnxruntime.SessionOptions(), threads)
    ours = open_session(path, options_with_plugin(skip_norms), threads)
    right = True
    for batch in BATCHES:
        feeds, before = feeds_of(*batch), calls()
        difference = np.abs(embed(ours, feeds) - embed(alone, feeds)).max()
        nodes = calls() - before
        right = right and difference <= TOLERANCE and nodes > 0
        ratios: list[float] = []
        end = time.perf_counter() + SECONDS_PER_ROW
        while time.perf_counter() < end or len(ratios) < 5:
            ratios.append(seconds_of(alone, feeds) / seconds_of(ours, feeds))
        low, median, high = statistics.quantiles(ratios)
        print(
            f"| {title} | {threads} | {batch[0]}×{batch[1]} | {nodes} | {difference:.1e} "
            f"| {median:.3f} | {low:.3f} to {high:.3f} |",
            flush=True,
        )
    return right


def main() -> str | None:
    exported = hf_hub_download(MODEL, "onnx/model.onnx")
    with tempfile.TemporaryDirectory() as folder:
        optimized = str(Path(folder) / "optimized.onnx")
        # Higher levels need PyTorch, and add only what a session does anyway as it loads.
        fused = optimize_model(exported, "bert", num_heads=12, hidden_size=384, opt_level=0)
        fused.save_model_to_file(optimized)
        print(
            "| Model | Threads | Batch | Our nodes | Difference | Time without / with | Quartiles |"
        )
        print("|---|--:|--:|--:|--:|--:|--:|")
        right = [
            compare(title, path, skip_norms, threads)
            for title, path, skip_norms in (
                ("as exported", exported, False),
                ("optimized, with `skip_norms`", optimized, True),
            )
            for threads in (1, 2)
        ]
    return None if all(right) else "The embeddings differ, or the plug-in ran no node."


if __name__ == "__main__":
    sys.exit(main())
