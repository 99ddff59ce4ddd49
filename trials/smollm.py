"""Fetch SmolLM2-135M-Instruct and write it as GGUF, since llama.cpp's binary packages ship no converter."""

import json
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  Importing it lets numpy read the checkpoint's bfloat16.
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def ensure_model(directory: Path) -> Path:
    """The model's GGUF file in the directory, made on first use."""
    model = directory / "smollm2-135m-instruct.gguf"
    if not model.exists():
        checkpoint = directory / "checkpoint"
        wanted = ["config.json", "tokenizer.json", "model.safetensors"]
        snapshot_download(REPOSITORY, allow_patterns=wanted, local_dir=checkpoint)
        unfinished = model.with_suffix(".partial")
        _convert(checkpoint, unfinished)
        unfinished.replace(model)
    return model


def _convert(checkpoint: Path, destination: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    writer = gguf.GGUFWriter(destination, arch="llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, config, json.loads((checkpoint / "tokenizer.json").read_bytes()))
    _add_weights(writer, config, load_file(checkpoint / "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(float(config["rope_theta"]))


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict, tokenizer: dict) -> None:
    token_by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    control_ids = {token["id"] for token in tokenizer["added_tokens"]}
    ids = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([token_by_id[number] for number in ids])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if number in control_ids else gguf.TokenType.NORMAL for number in ids]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_weights(writer: gguf.GGUFWriter, config: dict, weights: dict[str, np.ndarray]) -> None:
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for name, stored in weights.items():
        values = stored.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values = _pair_rotary_rows(values, head_size)
        gguf_name = gguf_names.get_name(name.removesuffix(".weight")) + ".weight"
        if values.ndim == 1:
            writer.add_tensor(gguf_name, values)
        else:
            writer.add_tensor(gguf_name, gguf.quantize(values, eight_bits), raw_dtype=eight_bits)


def _pair_rotary_rows(matrix: np.ndarray, head_size: int) -> np.ndarray:
    """The checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows."""
    half = head_size // 2
    order = [
        head + row + offset for head in range(0, len(matrix), head_size) for row in range(half) for offset in (0, half)
    ]
    return matrix[order]
