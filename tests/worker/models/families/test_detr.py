import json
import re

import pytest
from pycocotools import mask as coco_masks

from tests.support.pretrained import as_pillow, assert_same_boxes, compiled, publish, save, scene

torch = pytest.importorskip("torch")
SIZE = (150, 110)
IMAGE = scene(*SIZE)
DECODER = {
    "id2label": dict(enumerate(["fox", "deer", "owl"])),
    "d_model": 32,
    "num_queries": 20,
    "decoder_layers": 2,
    "decoder_ffn_dim": 32,
}
HEADS = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
BOTH = {**DECODER, **HEADS, "encoder_layers": 1, "encoder_ffn_dim": 32}
LEVELS = {"encoder_in_channels": [8, 16, 32], "decoder_in_channels": [32] * 3}
HYBRID = {**BOTH, **LEVELS, "encoder_hidden_dim": 32}
STAGES = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 32], "depths": [1] * 4}


def own_answer(model, processor, image, threshold):
    with torch.no_grad():
        outputs = model(**processor(as_pillow(image), return_tensors="pt"))
    return processor.post_process_object_detection(outputs, threshold, [image.shape[:2]])[0]


def tiny_detr(transformers, folder, stages=STAGES):
    backbone = transformers.ResNetConfig(**stages, out_features=["stage4"])
    config = transformers.DetrConfig(**BOTH, backbone_config=backbone)
    processor = transformers.DetrImageProcessorPil(size={"shortest_edge": 96, "longest_edge": 200})
    return save(folder, transformers.DetrForObjectDetection(config), processor), processor


def test_detr_takes_any_shape_and_is_compiled_once(transformers, tmp_path, monkeypatch):
    # The GPU's tests use this module, on machines that may lack OpenVINO.
    from skerry.worker.backends.openvino.device import OpenVinoDevice

    model, processor = tiny_detr(transformers, tmp_path)
    compilations, compile = [], OpenVinoDevice.compile
    counted = lambda *args, **more: compilations.append(1) or compile(*args, **more)  # noqa: E731
    monkeypatch.setattr(OpenVinoDevice, "compile", counted)
    run = compiled(tmp_path, "detect", threshold=0.05)

    for size in (SIZE, SIZE, (70, 130), (70, 130), (400, 90)):
        image = scene(*size)
        assert_same_boxes(run(image), own_answer(model, processor, image, 0.05), size)

    assert len(compilations) == 1


def test_detr_on_timms_resnet_needs_no_timm(transformers, tmp_path):
    from safetensors.torch import load_file, save_file

    stages = {"layer_type": "basic", "hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4}
    model, processor = tiny_detr(transformers, tmp_path, stages)
    weights = load_file(tmp_path / "model.safetensors")
    for pattern, name in (
        (r"embedder\.embedder\.convolution", "conv1"),
        (r"embedder\.embedder\.normalization", "bn1"),
        (r"shortcut\.convolution", "downsample.0"),
        (r"shortcut\.normalization", "downsample.1"),
        (r"layer\.(\d)\.convolution", lambda match: f"conv{int(match[1]) + 1}"),
        (r"layer\.(\d)\.normalization", lambda match: f"bn{int(match[1]) + 1}"),
        (r"encoder\.stages\.(\d)\.layers", lambda match: f"layer{int(match[1]) + 1}"),
    ):
        weights = {re.sub(pattern, name, key): tensor.clone() for key, tensor in weights.items()}
    save_file(weights, tmp_path / "model.safetensors")
    config = json.loads((tmp_path / "config.json").read_text())
    del config["backbone_config"]
    (tmp_path / "config.json").write_text(json.dumps({**config, "backbone": "resnet18"}))

    found = compiled(tmp_path, "detect", threshold=0.05)(IMAGE)

    assert_same_boxes(found, own_answer(model, processor, IMAGE, 0.05), SIZE)


@pytest.mark.big
def test_a_dilated_detr_runs_on_timm(transformers, timm, tmp_path):
    pytest.importorskip("torchvision", reason="transformers takes timm's backbones only with it")
    config = transformers.DetrConfig(**BOTH, backbone="resnet18", dilation=True)
    processor = transformers.DetrImageProcessorPil(size={"shortest_edge": 96, "longest_edge": 200})
    model = save(tmp_path, transformers.DetrForObjectDetection(config), processor)

    found = compiled(tmp_path, "detect", threshold=0.05)(IMAGE)

    assert_same_boxes(found, own_answer(model, processor, IMAGE, 0.05), SIZE)


def test_a_published_detr_gets_a_mask_that_hides_nothing(transformers, tmp_path):
    model, processor = tiny_detr(transformers, tmp_path)
    pixels = processor(as_pillow(IMAGE), return_tensors="pt").pixel_values
    inputs = {"pixel_values": pixels, "pixel_mask": torch.ones(1, 64, 64, dtype=torch.int64)}
    publish(tmp_path, model, inputs, ["logits", "pred_boxes"])

    found = compiled(tmp_path, "detect", threshold=0.05)(IMAGE)

    assert_same_boxes(found, own_answer(model, processor, IMAGE, 0.05), SIZE)


@pytest.mark.parametrize(
    "name", ["RTDetr", pytest.param("RTDetrV2", marks=pytest.mark.big), "DFine"]
)
def test_a_real_time_detr_finds_what_its_processor_does(transformers, tmp_path, name):
    backbone = transformers.RTDetrResNetConfig(**STAGES, out_indices=[2, 3, 4])
    config = getattr(transformers, f"{name}Config")(**HYBRID, backbone_config=backbone)
    processor = transformers.RTDetrImageProcessorPil(size={"height": 96, "width": 128})
    model = save(tmp_path, getattr(transformers, f"{name}ForObjectDetection")(config), processor)

    found = compiled(tmp_path, "detect", threshold=0.001)(IMAGE)

    assert_same_boxes(found, own_answer(model, processor, IMAGE, 0.001), SIZE)


@pytest.mark.big  # Its exporter takes ten seconds.
@pytest.mark.parametrize("head", ["ObjectDetection", "InstanceSegmentation"])
def test_rf_detr_finds_what_its_processor_does(transformers, tmp_path, head):
    pytest.importorskip("onnxscript")
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "image_size": 64, "patch_size": 8}
    backbone = transformers.RfDetrDinov2Config(
        **sizes, num_hidden_layers=2, num_windows=2, out_indices=[2]
    )
    heads = {"decoder_self_attention_heads": 2, "decoder_cross_attention_heads": 2}
    config = transformers.RfDetrConfig(
        **DECODER | {"decoder_layers": 1},
        **heads,
        backbone_config=backbone,
        group_detr=1,
        intermediate_size=32,
        c2f_num_blocks=1,
    )
    model = save(tmp_path, getattr(transformers, f"RfDetrFor{head}")(config))
    settings = {"image_processor_type": "RfDetrImageProcessor", "size": {"height": 64, "width": 64}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    image = scene(128, 256) // 4 * 4  # So that no mean of four is rounded.

    found = compiled(tmp_path, "detect", threshold=0.001)(image)

    # Its processor needs torchvision. It resizes with no antialiasing, and decodes as RT-DETR's.
    pixels = torch.tensor(image[..., ::-1] / 255, dtype=torch.float32).permute(2, 0, 1)[None]
    pixels = torch.nn.functional.interpolate(pixels, (64, 64), mode="bilinear", antialias=False)
    mean, std = torch.tensor([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)])[..., None, None]
    with torch.no_grad():
        outputs = model((pixels - mean) / std)
    decode = transformers.RTDetrImageProcessorPil().post_process_object_detection
    assert_same_boxes(found, decode(outputs, 0.001, [(256, 128)])[0], (128, 256))
    if head == "InstanceSegmentation":
        queries = outputs.logits.flatten().topk(20).indices // 3
        maps = torch.nn.functional.interpolate(outputs.pred_masks, (256, 128), mode="bilinear")
        expected = (maps[0, queries] > 0).numpy()
        for mask in found["masks"]:
            assert (expected != coco_masks.decode(mask)).mean(axis=(1, 2)).min() < 1e-3
