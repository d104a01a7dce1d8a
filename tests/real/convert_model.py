"""Convert a SmolLM2 checkpoint to the GGUF file that llama.cpp loads: convert_model.py FOLDER OUTPUT.

conda-forge's llama.cpp ships no converter, and llama.cpp's own needs PyTorch. Run by scripts/install-llama.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors

QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def read_json(path: Path) -> dict:
    return json.loads(path.read_bytes())


def add_architecture(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict, settings: dict) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_add_bos_token(False)  # the chat template writes it
    writer.add_chat_template(settings["chat_template"])


def as_float32(tensor: dict) -> np.ndarray:
    """NumPy has no bfloat16, but a bfloat16 is the upper half of a float32."""
    if tensor["dtype"] != "BF16":
        raise ValueError(f"expected BF16 weights, found {tensor['dtype']}")
    upper_halves = np.frombuffer(tensor["data"], dtype="<u2").astype(np.uint32)
    return (upper_halves << 16).view(np.float32).reshape(tensor["shape"])


def interleave_rotary_pairs(weights: np.ndarray, heads: int) -> np.ndarray:
    """The checkpoint pairs row i of a head with row i + half; llama.cpp pairs neighbours."""
    order = np.arange(len(weights)).reshape(heads, 2, -1).transpose(0, 2, 1)
    return weights[order.ravel()]


def add_weights(writer: gguf.GGUFWriter, checkpoint: Path, config: dict) -> None:
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = dict(safetensors.deserialize(checkpoint.read_bytes()))
    for name in sorted(tensors):
        weights = as_float32(tensors[name])
        if name.endswith("q_proj.weight"):
            weights = interleave_rotary_pairs(weights, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            weights = interleave_rotary_pairs(weights, config["num_key_value_heads"])

        gguf_name = gguf_names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 1:  # llama.cpp wants norms in full precision
            writer.add_tensor(gguf_name, weights)
        else:
            writer.add_tensor(gguf_name, gguf.quantize(weights, QUANTIZATION), raw_dtype=QUANTIZATION)


def convert(folder: Path, output: Path) -> None:
    config = read_json(folder / "config.json")
    writer = gguf.GGUFWriter(output, arch="llama")
    add_architecture(writer, config)
    add_tokenizer(writer, read_json(folder / "tokenizer.json"), read_json(folder / "tokenizer_config.json"))
    add_weights(writer, folder / "model.safetensors", config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
