"""SmolVLM's image encoder, converted to the projector file that llama-server takes."""

import json
from pathlib import Path

import gguf

from lab.weights import read_tensors, write_out

# The published model reads an image as 16 tiles of 512 pixels, which takes many minutes on two
# cores. This one reads one tile of half that width.
SHRINK = 2


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_text())
    vision = config["vision_config"]
    writer = gguf.GGUFWriter(target, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("idefics3")
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_image_size(vision["image_size"] // SHRINK)
    writer.add_vision_preproc_image_size(vision["image_size"] // SHRINK)
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(vision["intermediate_size"])
    writer.add_vision_block_count(vision["num_hidden_layers"])
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, vision["num_hidden_layers"])
    for name, tensor in read_tensors(source):
        if "position_embedding" in name:
            side = vision["image_size"] // vision["patch_size"]
            grid = tensor.reshape(side, side, -1)[::SHRINK, ::SHRINK]
            tensor = grid.reshape(-1, vision["hidden_size"])
        if name.startswith(("model.vision_model.", "model.connector.")):
            writer.add_tensor(str(names.get_name(name, try_suffixes=(".weight", ".bias"))), tensor)
    write_out(writer)
