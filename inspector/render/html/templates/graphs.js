// Zooming and dragging of graphs. The browser scrolls them, so wheels, swipes and arrow keys work as they do anywhere.

const ZOOM_STEP = 1.4;
const MAX_ZOOM = 4;
const DRAG_THRESHOLD = 4; // pixels

function setUpGraph(graph) {
  const viewport = () => graph.querySelector(".state.open .viewport");
  const scroller = () => (graph.matches(".open") ? viewport() : window);

  // What is under `point` of the window stays there. No picture gets smaller than it has to be to show whole.
  function zoom(factor, point = { x: viewport().getBoundingClientRect().x + viewport().clientWidth / 2 }) {
    const svg = viewport().querySelector("svg");
    const [width, height] = [svg.getAttribute("width"), svg.getAttribute("height")];
    const room = graph.matches(".open") ? viewport().clientHeight : innerHeight * 0.8;
    const whole = Math.min(viewport().clientWidth / width, room / height, 1);
    const before = svg.getBoundingClientRect();
    const y = point.y ?? Math.max(before.y, 0);
    svg.style.width = `${Math.floor(width * Math.min(Math.max((factor * before.width) / width, whole), MAX_ZOOM))}px`;
    const after = svg.getBoundingClientRect();
    const growth = after.width / before.width;
    viewport().scrollBy(after.x + (point.x - before.x) * growth - point.x, 0);
    scroller().scrollBy(0, after.y + (y - before.y) * growth - y);
  }

  function showWhole() {
    zoom(0);
    viewport().scrollIntoView({ block: "nearest" });
  }

  const actions = { "+": () => zoom(ZOOM_STEP), "=": () => zoom(ZOOM_STEP), "-": () => zoom(1 / ZOOM_STEP), 0: showWhole };
  graph
    .querySelector(".zoom")
    .prepend(
      button("+", actions["+"], "Zoom in"),
      button("−", actions["-"], "Zoom out"),
      button("Fit", showWhole, "Fit the whole picture"),
    );
  graph.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || actions[event.key]?.());
  graph.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoom(Math.exp(-Math.min(Math.max(event.deltaY, -30), 30) / 100), event);
    },
    { passive: false },
  );

  let pressed = null;
  graph.addEventListener("dragstart", (event) => event.preventDefault());
  graph.addEventListener("pointerdown", (event) => {
    pressed = event.pointerType === "mouse" && event.target.closest("svg") ? event : null;
  });
  graph.addEventListener("pointermove", (event) => {
    if (!pressed || event.buttons !== 1) return;
    const [right, down] = [pressed.x - event.x, pressed.y - event.y];
    if (pressed.type === "pointerdown" && Math.hypot(right, down) < DRAG_THRESHOLD) return;
    viewport().setPointerCapture(event.pointerId); // so that a drag does not end as a click on a box
    viewport().scrollBy(right, 0);
    scroller().scrollBy(0, down);
    pressed = event;
  });

  // A picture that is wider than its frame starts at its highest box. Coming back up, it shows the box that was opened.
  let left = null;
  graph.addEventListener("hidden", ({ target }) => (left = target.id));
  graph.addEventListener("shown", ({ target }) => {
    const boxes = [...viewport().querySelectorAll("a")];
    const opened = boxes.find((box) => box.getAttribute("href") === `#${left}`);
    const box = opened ?? boxes.sort((a, b) => a.getBoundingClientRect().y - b.getBoundingClientRect().y)[0];
    if (!box) return;
    const [{ x, width }, frame] = [box.getBoundingClientRect(), viewport().getBoundingClientRect()];
    if (x < frame.x || x + width > frame.right) viewport().scrollBy(x + width / 2 - frame.x - frame.width / 2, 0);
    // The page and the browser's history scroll first.
    requestAnimationFrame(() => {
      const last = named().findLast((one) => !one.matches("aside"));
      if (last && !graph.closest("section").contains(last)) return; // the address leads elsewhere
      if (opened) {
        opened.scrollIntoView({ block: "center", inline: "nearest" });
        opened.focus({ preventScroll: true });
      } else if (target === graph) viewport().focus();
    });
  });
}

document.querySelectorAll(".graph").forEach(setUpGraph);
