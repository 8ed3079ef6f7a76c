"""How to act on a hint, in terms of flags."""

from inspector.views.report import Hint

REPORT_HINTS = {
    Hint.AXES_CAN_BE_NAMED: "--mesh NAME=SIZE,... names the axes",
    Hint.CHIP_CAN_BE_CHOSEN: "--chip h100, or another, predicts the time of a step",
    Hint.PARTS_CAN_BE_OPENED: "--scope NAME opens a part, and --all every part",
    Hint.CHIP_GIVES_SECONDS: "--chip h100, or another, also gives the seconds at stake",
    Hint.MORE_ROWS: "--all lists them",
    Hint.MORE_TILES: "--format json lists the tiles of every array",
    Hint.ANOTHER_COMPUTATION: "--computation NAME draws another computation",
    Hint.ANOTHER_PART: "--around NAME shows another part",
    Hint.ANOTHER_DEVICE: "--device N draws another device and its neighbours",
    Hint.MORE_NODES: "--max-nodes N draws more",
    Hint.ALL_COLLECTIVES: "`hlo-inspect collectives` lists them all",
}
