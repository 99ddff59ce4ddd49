"""Sentence embeddings from an ONNX model such as all-MiniLM-L6-v2. Needs the extra `embeddings`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tierwise.settings import SettingsError

_MOST_TOKENS = 256
_BATCH = 16


class Embedder:
    """Turns texts into vectors with one model, which is a folder or a name on the Hugging Face hub."""

    def __init__(self, model: str) -> None:
        path = Path(model)
        is_meant_as_path = path.is_absolute() or model.startswith((".", "~"))
        if is_meant_as_path and not path.expanduser().is_dir():
            raise SettingsError(f"embeddings: {model!r} is not a folder")
        try:
            import numpy
            import onnxruntime
            import tokenizers
        except ImportError as error:
            raise SettingsError(
                f"embeddings: {error.name} is missing; install Tierwise with its extra [embeddings]"
            ) from None
        self._numpy = numpy
        options = onnxruntime.SessionOptions()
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
        """Returns a vector of unit length for each text."""
        # A batch is padded to its longest text, so texts of like length go together.
        by_length = sorted(dict.fromkeys(texts), key=len)
        found: dict[str, Any] = {}
        for start in range(0, len(by_length), _BATCH):
            batch = by_length[start : start + _BATCH]
            found.update(zip(batch, self._embed(batch), strict=True))
        return [found[text] for text in texts]

    def similarities(self, query: str, vectors: Sequence[Any]) -> list[float]:
        """Returns the cosine between a query and each vector."""
        if not vectors:
            return []
        matrix = self._numpy.array(vectors, "float32")
        [wanted] = self.vectors([query])
        cosines = matrix @ wanted.astype("float32")
        return list(cosines.tolist())

    def _embed(self, batch: Sequence[str]) -> Any:
        """Runs the model, and averages the vectors of each text's tokens."""
        numpy = self._numpy
        encoded = self._tokenizer.encode_batch(batch)
        ids = numpy.array([each.ids for each in encoded])
        mask = numpy.array([each.attention_mask for each in encoded])
        offered = {
            "input_ids": ids,
            "attention_mask": mask,
            "token_type_ids": numpy.zeros_like(ids),
        }
        names = [each.name for each in self._session.get_inputs()]
        inputs = {name: offered[name] for name in names}
        states = self._session.run(None, inputs)[0]
        sums = (states * mask[:, :, None]).sum(axis=1)
        lengths = numpy.linalg.norm(sums, axis=1, keepdims=True)
        return (sums / lengths).astype("float16")


def _files(model: str) -> tuple[str, str]:
    """Returns the paths of a model's weights and vocabulary, which are downloaded unless it is a folder."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        weights = folder / "model.onnx"
        if not weights.exists():
            weights = folder / "onnx/model.onnx"
        return str(weights), str(folder / "tokenizer.json")
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, "onnx/model.onnx"), hf_hub_download(model, "tokenizer.json")
