"""Fetch a small Llama-style model from the Hugging Face hub, and write it as GGUF for llama.cpp.

    python tests/models/convert.py HuggingFaceTB/SmolLM2-135M-Instruct smollm2.gguf

llama.cpp's own converter needs PyTorch. This one knows only the SmolLM family, and needs only numpy.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import hf_hub_download


def describe(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer, tokenizer, chat_template):
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat_template)


def add_weights(writer, config, weights):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in safetensors.deserialize(weights):
        assert stored["dtype"] == "BF16"  # The upper half of a float32.
        bits = numpy.frombuffer(stored["data"], numpy.uint16).astype(numpy.uint32) << 16
        tensor = bits.view(numpy.float32).reshape(stored["shape"])
        if heads := rotated.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, the hub's code halves.
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(tensor, kind), raw_dtype=kind)


def convert(model, destination):
    def fetch(name):
        return Path(hf_hub_download(model, name)).read_bytes()

    config, tokenizer, chat = (
        json.loads(fetch(f"{name}.json")) for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(destination, "llama")
    describe(writer, config)
    add_tokenizer(writer, tokenizer, chat["chat_template"])
    add_weights(writer, config, fetch("model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
