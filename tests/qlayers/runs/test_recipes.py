import pytest

from crf.events.config import EventsConfig
from crf.relevance.config import RelevanceConfig
from crf.signals.config import SignalConfig
from qlayers.biometrics.config import BiometricsConfig
from qlayers.files.errors import InputError
from qlayers.files.sections import fields_of, flatten
from qlayers.runs.recipes import find_recipe, recipes_for, resolve_config


@pytest.mark.parametrize("config_type", [BiometricsConfig, RelevanceConfig, EventsConfig, SignalConfig])
def test_an_override_changes_its_field_alone(config_type):
    for recipe in recipes_for(config_type).values():
        plain = flatten(resolve_config(config_type, recipe, {}).model_dump())
        for field, description in fields_of(config_type):
            assert description
            lifted = {"training.steps": 0} if field == "training.epochs" and plain[field] else {}  # as tested below
            if field in plain.get("choose", ()):
                lifted["choose"] = tuple(each for each in plain["choose"] if each != field)
            assert flatten(resolve_config(config_type, recipe, {field: plain[field]}).model_dump()) == plain | lifted


def test_flags_beat_a_file_which_beats_the_recipe_it_extends(tmp_path):
    (tmp_path / "mine.toml").write_text(
        '\ufeffextends = "9nlt"\nSeed = 3\n[Model]\nmodes = 2\nregularisation = 0.5\n', "utf-8"
    )
    config = resolve_config(
        RelevanceConfig, tmp_path / "mine.toml", {"model.modes": "3", "training.schedule": "Constant"}
    )
    assert config.training.schedule == "constant"
    assert (config.seed, config.model.modes, config.model.regularisation) == (3, 3, (0.5,))
    assert (config.model.states_per_label, config.model.transitions) == (3, True)


def test_epochs_alone_lift_the_limit_on_steps():
    recipe = find_recipe(BiometricsConfig, "demo")
    assert resolve_config(BiometricsConfig, recipe, {"training.epochs": 90}).training.total_steps(100) == 9000
    both = {"training.epochs": 90, "training.steps": 5}
    assert resolve_config(BiometricsConfig, recipe, both).training.total_steps(100) == 5


def test_a_recipe_of_the_other_task_is_refused():
    with pytest.raises(InputError, match=r"paper\.toml, line 2: .*that task's command"):
        resolve_config(RelevanceConfig, find_recipe(BiometricsConfig, "paper"), {})
