"""The five classical methods that the paper compares with. Each sees only the mean gaze position."""

from qlayers.biometrics.classical.abdelwahab import Abdelwahab
from qlayers.biometrics.classical.holland import Holland
from qlayers.biometrics.classical.kinnunen import Kinnunen
from qlayers.biometrics.classical.landwehr import Landwehr
from qlayers.biometrics.classical.method import ClassicalMethod
from qlayers.biometrics.classical.rigas import Rigas

CLASSICAL: dict[str, type[ClassicalMethod]] = {
    "kinnunen": Kinnunen,
    "landwehr": Landwehr,
    "abdelwahab": Abdelwahab,
    "holland": Holland,
    "rigas": Rigas,
}
