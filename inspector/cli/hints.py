"""How to act on a hint, in terms of flags."""

from inspector.report.render.model import Hint

REPORT_HINTS = {
    Hint.AXES_CAN_BE_NAMED: "--mesh data=2,model=4 names the axes",
    Hint.MORE_ROWS: "--all lists them",
    Hint.MORE_TILES: "--format json lists the tiles of every array",
}
