import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import red_cars as red
from PIL import Image

from drivesim.cli import main
from drivesim.cli.perceive_pictures import picture
from drivesim.errors import InputError
from drivesim.evaluate.perception import Box3D, Results, Suite, Thresholds, perceive, render_suite
from drivesim.logs.log import Capture, Log
from drivesim.render.observe import observe

SCENE = red.red_cars()
CAMERA = SCENE.rig.select(["front"])
FOG = Suite.of({"fog": {"visibility_m": [2000, 45, 8]}})
CLEAR = Suite.of({"shifts_m": [0]})


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    replace(SCENE, recording=replace(SCENE.recording, name="<i>$x")).save("a.scene")
    Path("fog.toml").write_text("[fog]\nvisibility_m = [45]\n")
    shutil.copy(red.__file__, "mine.py")

    def run(line):
        return main(f"perceive a.scene --suite fog.toml --frames 0:1 {line}".split()), *capsys.readouterr()

    return run


def column(scores, key):
    return [row[key] for row in scores["conditions"].values()]


def test_fog_takes_the_far_car_first():
    (scores,) = perceive(SCENE, red.detect, suite=FOG, rig=CAMERA)["boxes"].values()
    assert scores["measure"] == "ap" and column(scores, "recall") == column(scores, "consistency") == [1, 1, 0.5, 0]
    clear, *foggy = column(scores, "ap")
    assert clear > 0.8 and scores["mean_resilience_rate"] == pytest.approx(sum(foggy) / (3 * clear))
    assert {found["object"]: found["lost_at"]["fog"] for found in scores["objects"]} == {
        "near": "fog-3",
        "far": "fog-2",
    }
    thick = scores["conditions"]["fog-2"]
    for key in ("recall", "consistency"):
        assert [band[key] for band in thick["by_distance_m"].values()] == [1, 0, None, None]
    assert column(scores, "failing_frames") == [[], [], [0, 1, 2], [0, 1, 2]]
    assert {box["object"]: box["outcome"] for box in thick["worst_frame"]["boxes"]} == {
        "near": "found",
        "far": "missed",
    }


def test_incomplete_labels_give_consistency_and_still_tell_objects_apart():
    scene = red.red_cars({"near": red.PLACES_M["near"], "found_car_0": red.PLACES_M["far"]})

    def with_a_sign(sample):
        return [*red.detect(sample), {"camera": "front", "label": "sign", "score": 1, "box_px": (90, 100, 120, 120)}]

    scores = perceive(scene, with_a_sign, suite=FOG, rig=CAMERA)["boxes"]["2d"]
    assert scores["measure"] == "consistency" and "found_car_0" in scores["labels_incomplete"]
    assert column(scores, "ap") == [None] * 4 and column(scores, "consistency") == [1, 1, 2 / 3, 1 / 3]
    lost = {found["object"]: found["lost_at"]["fog"] for found in scores["objects"]}
    assert lost == {"near": "fog-3", "found_car_0": "fog-2", "sign at (8, 3)": None}  # 80 px below the horizon
    forced = perceive(scene, red.detect, suite=CLEAR, rig=CAMERA, against="labels")
    assert column(forced["boxes"]["2d"], "false_per_frame") == [0] and "found_car_0" in forced["warnings"][0]


@pytest.mark.parametrize("all_round", [True, False])
def test_a_callable_gets_sensors_and_poses_and_3d_boxes_count_where_the_log_is_annotated(all_round):
    scene, samples = red.red_cars({n: p for n, p in red.PLACES_M.items() if all_round or n != "behind"}, 2), []

    def oracle(sample):
        samples.append(sample)
        places_m = np.array([*red.PLACES_M.values(), (-30, 0, 0)]) - sample.world_from_ego[:3, 3]
        return [*red.detect(sample), *(Box3D("truck", 0.8, place_m, red.SIZE_M) for place_m in places_m)]

    boxes = perceive(scene, oracle, suite=Suite.of({"shifts_m": [1]}))["boxes"]
    row, last = boxes["3d"]["conditions"]["clear.left-1m"], samples[-1]
    assert (row["recall"], row["labels"], row["false_per_frame"]) == ((1, 6, 1) if all_round else (1, 4, 0))
    assert column(boxes["2d"], "recall") == [1] and [s.first for s in samples[-2:]] == [True, False]
    np.testing.assert_allclose(last.world_from_sensor("lidar")[:3, 3], (1.6, 1, 1.9))
    assert len(last.scans["lidar"].points_m) > 1000


def test_a_stopped_test_resumes_unless_the_detector_has_changed(tmp_path):
    class Counted:
        calls, score = 0, 0.9

        def __call__(self, sample):
            self.calls += 1
            return [box | {"score": self.score} for box in red.detect(sample)]

    def stop(stage, _):
        if "fog-3" in stage:
            raise KeyboardInterrupt

    def attempt(score=0.9, **changes):
        detector = Counted()
        detector.score, settings = score, {"suite": FOG, "rig": CAMERA, "frames": [0], "cache": tmp_path} | changes
        return perceive(SCENE, detector, **settings), detector.calls - 1  # one call tries it out

    with pytest.raises(KeyboardInterrupt):
        attempt(progress=stop)
    assert [attempt(**change)[1] for change in ({"score": 0.8}, {"seed": 1}, {"frames": [0, 1]})] == [4, 4, 8]
    (resumed, calls), (afresh, all_calls) = attempt(), attempt()
    assert (calls, all_calls) == (1, 4) and resumed == afresh


def test_agreement_is_on_the_held_out_frames():
    scene = replace(SCENE, recording=replace(SCENE.recording, held_out=(1,)))
    real = red.red_cars({"near": red.PLACES_M["near"], "other": (14, 6, 0.75), "third": (22, 3, 0.75)})
    images = tuple(
        Capture(n, t, lambda n=n: observe(real, real.logged_state(n), CAMERA).images["front"])
        for n, t in scene.recording.frames.items()
    )
    log = Log("by hand", "", CAMERA, scene.recording.frames, scene.recording.ego, {"front": images}, {}, None)
    found = perceive(scene, red.detect, suite=CLEAR, log=log)["boxes"]["2d"]["agreement"]
    assert (found["split"], found["frames"]) == ("held-out", [1])
    assert (found["real_found_in_simulated"], found["simulated_found_in_real"]) == (1 / 3, 1 / 2)
    with pytest.raises(InputError, match="not the log"):
        perceive(scene, red.detect, suite=CLEAR, log=replace(log, name="other"))


def test_coco_results_score_as_the_detector_does_and_as_pycocotools_does(tmp_path):
    coco = pytest.importorskip("pycocotools.coco", reason="needs pycocotools")
    from pycocotools.cocoeval import COCOeval

    (tmp_path / "out").mkdir()
    paths, judged = render_suite(SCENE, FOG, tmp_path / "out", format="coco", frames=[1, 2]), []
    (folder := tmp_path / "out/results").mkdir()
    for name, path in paths.items():
        truth, rows = coco.COCO(path), []
        for image in truth.dataset["images"]:
            sample = type("Sample", (), {"images": {"front": np.array(Image.open(path.parent / image["file_name"]))}})
            for left, top, right, bottom in (map(int, box["box_px"]) for box in red.detect(sample)):
                box = {"bbox": [left, top, right - left, bottom - top], "score": 0.9}
                rows.append({"image_id": image["id"], "category_id": truth.getCatIds("car")[0], **box})
        (folder / f"{name}.json").write_text(json.dumps(rows), "utf-8-sig")
        if rows:
            judge = COCOeval(truth, truth.loadRes(rows), "bbox")
            judge.evaluate(), judge.accumulate(), judge.summarize()
            judged.append(judge.stats[0])
    results = Results(tmp_path / "out")
    boxes = perceive(SCENE, results, suite=FOG)["boxes"]
    assert boxes == perceive(SCENE, red.detect, suite=FOG, frames=[1, 2])["boxes"]
    assert column(boxes["2d"], "ap") == pytest.approx([*judged, 0])

    with pytest.raises(InputError, match=r"other settings \(seed\)"):
        perceive(SCENE, results, suite=FOG, seed=1)
    row = {"image_id": 2, "category_id": 3, "bbox": [1, 2, 3, 4], "score": 1}
    for change, cause in [({"category_id": 1}, "3 car"), ({"image_id": 1}, "image_id 1"), ({"score": np.nan}, "score")]:
        (folder / "fog-1.json").write_text(json.dumps([row | change]))
        with pytest.raises(InputError, match=f"fog-1.json.*{cause}"):
            perceive(SCENE, results, suite=FOG)


def test_nuscenes_results_are_read_in_the_world_s_frame(tmp_path):
    turned = red.world.arc(5, 0.6, yaw_rad=0.3)
    scene, suite = red.world.scene(turned, actors=SCENE.actors.values(), rig=SCENE.rig), Suite.of({"shifts_m": [-1]})
    (root,) = render_suite(scene, suite, tmp_path, format="nuscenes").values()
    results = {}
    for box in json.loads(next(root.glob("*/sample_annotation.json")).read_text()):
        moved = {"translation": np.add(box["translation"], (0, 0.7, 0)).tolist()}
        results.setdefault(box["sample_token"], []).append(
            box | moved | {"detection_name": "car", "detection_score": 1}
        )
    (tmp_path / "results").mkdir()
    (path := tmp_path / "results/clear.right-1m.json").write_text(json.dumps({"meta": {}, "results": results}))
    result = perceive(scene, Results(tmp_path), suite=suite)
    assert result["setup"]["frames"] == [0, 5]
    assert column(result["boxes"]["3d"], "ap") == pytest.approx([0.75])  # all but the bar of 0.5 m
    box = Results(tmp_path).read(scene, suite, scene.rig, [5], 0)[1]["clear.right-1m"][5][0]
    assert box.size_m == red.SIZE_M and box.yaw_rad == pytest.approx(-0.3)
    path.write_text(json.dumps({"results": dict([results.popitem()])}))
    with pytest.raises(InputError, match="all and no others"):
        perceive(scene, Results(tmp_path), suite=suite)


def test_the_command_with_no_model_writes_a_page_and_json(run):
    status, out, _ = run("-o out --json")
    result, html = json.loads(out), Path("out/index.html").read_text("utf-8")
    assert status == 0 and result == json.loads(Path("out/perception.json").read_text())
    assert result["sensors"] == ["lidar"] and column(result["boxes"]["3d"], "recall")[0] == 1
    assert "<i>" not in html and "&lt;i&gt;$x" in html and "<svg" in html
    assert "Detecting" not in run("-o out")[2]
    Path("out/index.html").write_text("mine")
    assert run("-o out")[0] == 1 and Path("out/index.html").read_text() == "mine"


def test_a_missed_3d_box_is_drawn_where_it_is():
    box = {"outcome": "missed", "centre_m": (20, 10, 0), "size_m": (4, 2, 1), "yaw_rad": np.pi / 2}
    image = picture(SCENE, SCENE.rig, CLEAR.conditions[0], 0, 0, None, [box])
    red_px = np.argwhere((image == (255, 70, 70)).all(2))
    np.testing.assert_allclose(red_px.mean(0), np.divide(image.shape[:2], 2) - (120, 60), atol=2)
    assert np.ptp(red_px[:, 1]) > np.ptp(red_px[:, 0])


@pytest.mark.parametrize("against", ["labels", "clear"])
def test_a_fall_below_the_baseline_has_its_own_status(run, against):
    common = f"--sensors front --against {against} --model mine.py"
    assert run(f"-o base {common}")[0] == 0
    html = Path("base/index.html").read_text("utf-8")
    assert html.count("<img") == 2 and not re.search(r'https?:|(src|href)="(?!data:)', html)
    common = f"--baseline base/perception.json {common}"
    assert run(f"-o new {common}:detect")[0] == 0
    status, _, errors = run(f"-o new {common}:detect_near")
    assert status == 3 and "2d clear: recall fell from 1.000 to 0.500" in errors
    assert ("confident_in_clear fell from 2 to 1" in errors) == (against == "clear")
    assert "Below the baseline" in Path("new/index.html").read_text("utf-8")
    assert run(f"-o new {common}:detect_near --tolerance 0.6")[0] == 0
    Path("other.toml").write_text("[fog]\nvisibility_m = [46]\n")
    for line, cause in [("new --seed 1", "in seed"), ("new --suite other.toml", "fog-1"), ("base", "its own baseline")]:
        status, _, errors = run(f"{common} -o {line}")
        assert status == 1 and cause in errors


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-o .", "neither an empty folder"),
        ("-o out --sensors front", "needs a LiDAR"),
        ("-o out --sensors rear", "no sensor named rear"),
        ("-o out --frames 7:", "0 to 2"),
        ("-o out --min-score 0.9", "no higher than"),
        ("-o out --baseline fog.toml", "fog.toml: cannot be read as JSON"),
        ("-o out --results .", "lacks clear"),
        ("-o out --model Lidar", "is not lidar, FILE.py:NAME"),
        ("-o out --model gone.py", "gone.py: there is no such detector file"),
        ("-o out --model mine.py:nothing", "nothing"),
        ("-o out --model red_cars:SIZE_M", "cannot be called"),
        ("-o out --model bad.py:raises", "bad.py, line 1)"),
        ("-o out --model bad.py:none", "gave a NoneType"),
        ("-o out --model bad.py:flipped", "left, top, right and bottom"),
        ("-o out --model bad.py:rear", "the cameras are front"),
    ],
)
def test_a_fault_is_one_line_and_leaves_nothing(run, line, cause):
    Path("bad.py").write_text(
        "raises = lambda sample: 1 / 0\nnone = lambda sample: None\n"
        "flipped = lambda sample: [dict(camera='front', label='car', score=1, box_px=(9, 9, 2, 2))]\n"
        "rear = lambda sample: [dict(camera='rear', label='car', score=1, box_px=(0, 0, 2, 2))]\n"
    )
    status, out, errors = run(line)
    assert (status, out, errors.count("\n")) == (1, "", 1) and cause in errors and not Path("out").exists()


def test_without_the_extra_it_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "[detectors]" in run("-o out --model facebook/detr-resnet-50")[2]


def test_a_hugging_face_model_gives_what_its_pipeline_does_and_its_code_is_not_run(tmp_path):
    transformers = pytest.importorskip("transformers", reason="needs the detectors extra")
    from drivesim.evaluate.perception.detectors import load_detector
    from drivesim.evaluate.perception.drives import simulated

    transformers.set_seed(0)
    size = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    config = transformers.YolosConfig(**size, num_detection_tokens=6, id2label={0: "car", 1: "person"})
    for name in ("one", "other"):
        transformers.YolosForObjectDetection(config).save_pretrained(tmp_path / name)
        settings = {"image_processor_type": "YolosImageProcessor", "size": {"height": 32, "width": 64}}
        (tmp_path / name / "preprocessor_config.json").write_text(json.dumps(settings))
    detector, sample = load_detector(str(tmp_path / "one")), next(simulated(SCENE, CAMERA, [0], None, 0, 0))
    pipeline = transformers.pipeline("object-detection", str(tmp_path / "one"), device="cpu")
    wanted, boxes = pipeline(Image.fromarray(sample.images["front"]), threshold=0.05), detector(sample)
    assert len(boxes) == 6 and [(box.label, box.score) for box in boxes] == [(w["label"], w["score"]) for w in wanted]
    np.testing.assert_allclose([box.box_px for box in boxes], [list(w["box"].values()) for w in wanted], atol=1)
    assert detector.fingerprint != load_detector(str(tmp_path / "other")).fingerprint
    result = perceive(SCENE, str(tmp_path / "one"), suite=CLEAR, frames=[0], thresholds=Thresholds(0.1, 0.1))
    assert column(result["boxes"]["2d"], "confident_in_clear") == [6]

    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}}
    (tmp_path / "other/config.json").write_text(json.dumps(own))
    (tmp_path / "other/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="cannot be loaded"):
        load_detector(str(tmp_path / "other"))
    assert not (tmp_path / "ran").exists()
