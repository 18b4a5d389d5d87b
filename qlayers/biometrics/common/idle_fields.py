"""Which config fields a method has no use for, so that whoever sets one is told."""

from qlayers.biometrics.config import BiometricsConfig

_NOT_FOR_EKYT = ["inputs.channels", "inputs.scaling", "verification.dimensions", "verification.members"]
_SEARCHED_BY_A_STUDY = ["training.learning_rate", "network.quantiles"]


def ignores(config: BiometricsConfig, field: str) -> bool:
    section, _, name = field.partition(".")
    if config.study.budget and field in _SEARCHED_BY_A_STUDY:
        return True
    if config.study.budget == "paper" and (section == "training" or field == "study.learning_rates"):
        return True  # it takes all of these from the paper
    network, is_network = config.network, config.method == "network"
    descends = config.verifies or (is_network and network.head != "discriminant-only")
    pools = config.method == "ekyt" or (is_network and network.architecture != "gru")
    is_wide = is_network and network.architecture == "wide"
    if section == "network":
        has_levels = pools and network.aggregation == "quantile"
        return not {
            "filters": is_wide or (is_network and network.saccades) or config.method == "verify",
            "aggregation": pools,
            "quantiles": has_levels,
            "initial_levels": has_levels,
            "band": is_wide and has_levels,
            "bins": pools and network.aggregation in ("wang", "sedighi"),
            "dropout": descends and config.method != "ekyt",
            "beta_penalty": descends and is_network and network.architecture.startswith("table1"),
            "window_seconds": is_network and network.head != "gradient",
            "discount_sittings": is_network and network.head != "gradient",
        }.get(name, is_network)
    if field == "training.crop" and is_network and (network.aggregation == "maximum" or not pools):
        return False  # these score by crops
    if field in {"verify": ["training.crop"], "ekyt": _NOT_FOR_EKYT}.get(config.method, []):
        return True
    used = {
        "training": descends,
        "verification": config.verifies,
        "study": bool(config.study.budget),
        "precision": pools or config.verifies,
    }
    return not used.get(section, True)
