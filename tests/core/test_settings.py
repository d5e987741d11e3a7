import inspect
from datetime import date

import pytest

import taiqu
from taiqu.cli.options import parameters
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings
from taiqu.options import settings_for


def test_options_override_the_file_key_by_key(tmp_path):
    config = tmp_path / "taiqu.toml"
    config.write_text('as-of = 2025-01-31\ndays = 3\n[method]\nrepair = "knn"\nforecast = "rbf"\n')
    settings = settings_for("run", {"config": config, "days": 2, "method": ["repair=linear"]})
    assert (settings.as_of, settings.days) == (date(2025, 1, 31), 2)
    assert list(settings.method.values()) == ["linear", "rbf", "auto", "auto"]
    assert settings.method_for("supply") == "auto"


def test_a_bare_method_belongs_to_the_verb():
    assert settings_for("forecast", {"method": "lstm"}).method_for("forecast") == "lstm"
    scoring = settings_for("backtest", {"method": "bp", "job": "outlook"})
    assert list(scoring.method.values()) == ["auto", "auto", "auto", "bp"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dayz": 2}, "no setting dayz"),
        ({"loss": {"hihg": 0.1}}, "no setting loss.hihg"),
        ({"days": 0}, "days cannot be 0"),
        ({"timezone": "Beijing"}, "Asia/Shanghai"),
        ({"method": "knn"}, "--method repair=knn"),
        ({"config": "absent.toml"}, "absent.toml"),
    ],
)
def test_a_bad_setting_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        settings_for("run", options)


def test_a_message_survives_storage_and_takes_its_language_last():
    inner = Message("fleet.lacks_meter_data")
    stored = Message("fleet.skipped", job="{甲}", reason=inner).record()
    assert Message.from_record(stored).text() == "Skipped {甲}: it needs readings or registers."
    assert Message.from_record(stored).text("zh") == "已跳过{甲}：需要曲线或表码。"


def test_the_keywords_the_flags_and_the_settings_file_have_the_same_names():
    keywords = set(inspect.signature(taiqu.run).parameters) - {"inputs", "out"}
    assert keywords == {*Settings.model_fields, "config", "calendar"}
    assert {flag.name for flag in parameters("backtest", "en")} - keywords == {"inputs", "out"}
    assert all(f"\n    {name}\n" in taiqu.run.__doc__ for name in keywords)
