"""Sentence embeddings from an ONNX model such as all-MiniLM-L6-v2. Needs the extra `embeddings`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tierwise.settings import SettingsError

_MOST_TOKENS = 256
_BATCH = 16


class Embedder:
    def __init__(self, model: str) -> None:
        """`model` is a folder, or a name on the Hugging Face hub."""
        if (Path(model).is_absolute() or model.startswith((".", "~"))) and not Path(model).expanduser().is_dir():
            raise SettingsError(f"embeddings: {model!r} is not a folder")
        try:
            import numpy
            import onnxruntime
            import tokenizers
        except ImportError as error:
            raise SettingsError(
                f"embeddings: {error.name} is missing; install Tierwise with its extra [embeddings]"
            ) from None
        self._numpy, options = numpy, onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the rest are for requests
        onnxruntime.disable_telemetry_events()
        try:
            weights, vocabulary = _files(model)
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            self._tokenizer = tokenizers.Tokenizer.from_file(vocabulary)
        except Exception as error:  # each library raises its own kinds
            raise SettingsError(
                f"embeddings: {model!r} should hold tokenizer.json and onnx/model.onnx: {error}"
            ) from None
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        self._tokenizer.enable_padding()

    def vectors(self, texts: Sequence[str]) -> list[Any]:
        """Of unit length."""
        numpy, found = self._numpy, dict[int, Any]()
        by_length = sorted(range(len(texts)), key=lambda number: len(texts[number]))
        for first in range(0, len(texts), _BATCH):
            numbers = by_length[first : first + _BATCH]
            encoded = self._tokenizer.encode_batch([texts[number] for number in numbers])
            ids, mask = (
                numpy.array([each.ids for each in encoded]),
                numpy.array([each.attention_mask for each in encoded]),
            )
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": numpy.zeros_like(ids)}
            states = self._session.run(None, {each.name: inputs[each.name] for each in self._session.get_inputs()})[0]
            sums = (states * mask[:, :, None]).sum(axis=1)
            units = (sums / numpy.linalg.norm(sums, axis=1, keepdims=True)).astype("float16")
            found.update(zip(numbers, units, strict=True))
        return [found[number] for number in range(len(texts))]

    def similarities(self, query: str, vectors: Sequence[Any]) -> list[float]:
        matrix, [wanted] = self._numpy.array(vectors, "float32"), self.vectors([query])
        return list((matrix @ wanted.astype("float32")).tolist()) if vectors else []


def _files(model: str) -> tuple[str, str]:
    folder = Path(model).expanduser()
    if folder.is_dir():
        weights = folder / "model.onnx" if (folder / "model.onnx").exists() else folder / "onnx/model.onnx"
        return str(weights), str(folder / "tokenizer.json")
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, "onnx/model.onnx"), hf_hub_download(model, "tokenizer.json")
