"""Pages of known text, and PP-OCR repositories as PaddlePaddle lays them out."""

import yaml

DETECTOR, RECOGNIZER = (f"PaddlePaddle/PP-OCRv6_small_{kind}_onnx" for kind in ("det", "rec"))
COMMITS = {
    DETECTOR: "28fe5895c24fd108c19eb3e8479f4ab385fbfc62",
    RECOGNIZER: "b8f84f0b80c529de40b4fbb3544b84fa7233a513",
}


def publish_defaults(hub, detector, recognizer, alphabet):
    """Put two ONNX models on the stand-in for the hub, under the names of the default ones."""
    decode = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
    numbers = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225], "scale": "1./255."}
    finding = (
        [decode, {"DetResizeForTest": None}, {"NormalizeImage": numbers}, {"ToCHWImage": None}],
        {"name": "DBPostProcess", "thresh": 0.2, "box_thresh": 0.45, "unclip_ratio": 1.4},
    )
    reading = (
        [decode, {"RecResizeImg": {"image_shape": [3, 48, 320]}}],
        {"name": "CTCLabelDecode", "character_dict": list(alphabet)},
    )
    for repo, model, (steps, post) in (
        (DETECTOR, detector, finding),
        (RECOGNIZER, recognizer, reading),
    ):
        config = {"PreProcess": {"transform_ops": steps}, "PostProcess": post}
        files = {
            "inference.onnx": model,
            "inference.yml": yaml.safe_dump(config, allow_unicode=True),
        }
        hub.publish(repo, files, commit=COMMITS[repo])
