"""The five classical methods that the paper compares with. Each sees only the mean gaze position."""

from qlayers.biometrics.identification.classical.abdelwahab import Abdelwahab
from qlayers.biometrics.identification.classical.holland import Holland
from qlayers.biometrics.identification.classical.kinnunen import Kinnunen
from qlayers.biometrics.identification.classical.landwehr import Landwehr
from qlayers.biometrics.identification.classical.method import ClassicalMethod
from qlayers.biometrics.identification.classical.rigas import Rigas

CLASSICAL: dict[str, type[ClassicalMethod]] = {
    "kinnunen": Kinnunen,
    "landwehr": Landwehr,
    "abdelwahab": Abdelwahab,
    "holland": Holland,
    "rigas": Rigas,
}
