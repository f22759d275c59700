"""Hugging Face object detectors. They need the `detectors` extra."""

import re
from importlib.metadata import version
from pathlib import Path

from drivesim.errors import InputError
from drivesim.evaluate.perception.detections import Box2D
from drivesim.evaluate.perception.sample import Sample
from drivesim.extras import missing
from drivesim.jobs.fingerprints import fingerprint

_LEAST_SCORE = 0.05  # weaker boxes hardly change AP


class HubDetector:
    """By name or from a folder. Code that comes with a model is never run."""

    def __init__(self, name: str) -> None:
        folder = Path(name).expanduser()
        if not (folder.is_dir() or re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)):
            raise InputError(f"model {name!r} is not lidar, FILE.py:NAME, MODULE:NAME, a folder or a hub's OWNER/MODEL")
        try:
            import torch
            from transformers import AutoImageProcessor, AutoModelForObjectDetection, logging
        except ImportError:
            raise InputError(missing("detectors", f"{name}: a Hugging Face model")) from None
        source = str(folder) if folder.is_dir() else name
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # it would print a table of unused weights; missing ones are refused below
        try:
            self._model, loaded = AutoModelForObjectDetection.from_pretrained(
                source, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
            self._processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
        except ImportError as error:
            raise InputError(f"{missing('detectors', name)}. {_first_line(error)}") from None
        except Exception as error:  # the hub, the configuration and the weights' file each have their own
            raise InputError(f"{name}: cannot be loaded as an object detector: {_first_line(error)}") from None
        finally:
            logging.set_verbosity(verbosity)
        if absent := sorted(loaded["missing_keys"]):
            raise InputError(f"{name}: is no trained detector, as it lacks weights such as {absent[0]}")
        weights = [tensor.numpy() for tensor in self._model.state_dict().values()]
        settings = self._model.config.to_json_string(), self._processor.to_json_string()
        self.fingerprint = fingerprint(weights, settings, version("transformers"), version("torch"))

    def __call__(self, sample: Sample) -> list[Box2D]:
        import torch
        from PIL import Image

        boxes, labels = [], self._model.config.id2label
        for camera, image in sample.images.items():
            height_px, width_px, _ = image.shape
            with torch.inference_mode():
                outputs = self._model(**self._processor(images=Image.fromarray(image), return_tensors="pt"))
            (found,) = self._processor.post_process_object_detection(
                outputs, threshold=_LEAST_SCORE, target_sizes=[(height_px, width_px)]
            )
            inside_px = found["boxes"].numpy().clip(0, (width_px, height_px) * 2)
            rows = zip(found["labels"].tolist(), found["scores"].tolist(), inside_px.tolist(), strict=True)
            boxes += [Box2D(camera, labels[index], score, box_px) for index, score, box_px in rows]
        return boxes


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
