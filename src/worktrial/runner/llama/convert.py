"""Downloads a SmolLM2 model and writes it as GGUF, the format that llama.cpp reads.

conda-forge's llama.cpp has no converter, and llama.cpp's own needs PyTorch.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 - it teaches NumPy the weights' type, bfloat16
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

from worktrial.core.places import remove_tree

_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_QUANTIZED = gguf.GGMLQuantizationType.Q8_0


def convert(source: Path, target: Path) -> None:
    config, tokenizer, chat = (json.loads((source / name).read_bytes()) for name in _FILES[:3])
    writer = gguf.GGUFWriter(target, "llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(chat["chat_template"])
    _add_weights(writer, config, load_file(source / "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")  # As GPT-2 splits text, but each digit stands alone.
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)  # The chat template writes it.


def _add_weights(
    writer: gguf.GGUFWriter, config: dict[str, Any], weights: dict[str, NDArray[Any]]
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in weights.items():
        values = stored.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values = _interleaved(values, head_size)
        new_name = names[name.removesuffix(".weight")] + ".weight"
        if values.ndim == 1:
            writer.add_tensor(new_name, values)
        else:
            writer.add_tensor(new_name, gguf.quantize(values, _QUANTIZED), raw_dtype=_QUANTIZED)


def _interleaved(rows: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Rotary embedding turns rows in pairs: here half a head apart, in llama.cpp side by side."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    return rows.reshape(-1, head_size, rows.shape[1])[:, within_head].reshape(rows.shape)


def _download_and_convert(repository: str, revision: str, target: Path) -> None:
    source = target.with_name("download")
    for name in _FILES:
        hf_hub_download(repository, name, revision=revision, local_dir=source, token=False)
    convert(source, target)
    remove_tree(source)


if __name__ == "__main__":
    try:
        _download_and_convert(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    except Exception as error:  # noqa: BLE001 - these libraries' errors share no base
        sys.exit(" ".join(str(error).split()) or type(error).__name__)
