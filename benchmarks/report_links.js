// Returns how many rows, boxes and bars of a report were checked, and each that opens on something else than it shows.
// It knows nothing of the page's data: it reads the text on both sides. One link in `stride` is really clicked.
(stride) => {
  const FIGURE = /(?<![\w.:,])\d[\d,]*(?:\.\d+)?(?: (?:[KMGTPE]iB|B|[kMGTPEZ]?FLOP|[nµm]?s)(?![\w/])|%)/g;
  const LINE = /[^\s/\\(]+\.\w+:\d+/g;
  const SCALES = { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40, s: 1, ms: 1e-3, µs: 1e-6, ns: 1e-9 };
  const SUMMED = ["bytes", "sent", "per device", "took", "predicted"];

  const textsOf = (element) => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    const texts = [];
    while (walker.nextNode()) texts.push(walker.currentNode.data.trim());
    return texts.filter(Boolean);
  };
  const found = (pattern, texts) => texts.flatMap((text) => text.match(pattern) ?? []);
  const amountOf = (text) => {
    const [number, unit] = text.replaceAll(",", "").split(" ");
    return text ? number * SCALES[unit] : 0;
  };

  // The first text is the name. A cell of numbers has to be found whole.
  function shownBy(link) {
    const row = link.closest("tr");
    if (row) {
      const cells = [...row.querySelectorAll(".number, .members td + td")].flatMap(textsOf);
      return { texts: [link.textContent, ...textsOf(row)], cells };
    }
    if (link.matches(".heading")) return { texts: [link, link.nextElementSibling].flatMap(textsOf), cells: [] };
    const caption = link.closest("header")?.querySelector("[aria-current]"); // a link to all about the open box
    if (caption) return { texts: [caption.textContent, ...textsOf(link.parentElement)], cells: [] };
    const written = [...link.querySelectorAll("text")].map((text) => text.textContent.trim()).filter(Boolean);
    const title = link.querySelector("title")?.textContent ?? link.title;
    return { texts: written.length ? written : (title || link.textContent).split(/ · |\n/), cells: [] };
  }

  function hasName(heading, name) {
    const pieces = name.trim().split("…").map((piece) => piece.replace(/[^\w\s]/g, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`));
    return new RegExp(`^${pieces.join(".*")}( ×\\S+)?$`, "su").test(heading.trim());
  }

  function* groupFaults(name, panel) {
    const [head, ...rows] = panel.querySelectorAll(".members tr");
    const heading = panel.querySelector(".members")?.previousElementSibling.textContent;
    const count = Number(heading?.match(/[\d,]+/)[0].replaceAll(",", "") ?? 1);
    const said = (pattern) => Number(name.match(pattern)?.[1].replaceAll(",", ""));
    const least = said(/ \+([\d,]+)(?: ·|$)/) + 1 || said(/^\(?([\d,]+) (?:more|arrays|matmuls)\b/);
    if (count < least) yield `it has ${count} of ${least} members`;
    if (rows.length !== count) return;
    for (const label of panel.querySelectorAll("header dt")) {
      const column = [...head.cells].findIndex((cell) => cell.textContent === label.textContent);
      if (column < 0 || !SUMMED.includes(label.textContent)) continue;
      const whole = label.nextElementSibling.textContent;
      const sum = rows.reduce((total, row) => total + amountOf(row.cells[column].textContent.trim()), 0);
      if (Math.abs(sum / amountOf(whole) - 1) > 0.03) yield `its members' ${label.textContent} add up to ${sum}, not ${whole}`;
    }
  }

  function* faultsOf(link, target) {
    const { texts, cells } = shownBy(link);
    const header = target.querySelector("header");
    if (!header) return yield "what it opens has no header";
    const isPanel = target.matches("aside");
    const told = textsOf(header);
    const names = isPanel ? told.slice(0, 1) : told;
    if (!names.some((one) => hasName(one, texts[0]))) yield `it opens on the name "${names.join(" ")}"`;
    const figures = new Set([...told, ...found(FIGURE, told)]);
    for (const figure of new Set([...cells, ...found(FIGURE, texts)])) {
      if (!figures.has(figure)) yield `${figure} is not among ${found(FIGURE, told).join(", ") || "its figures"}`;
    }
    const lines = found(LINE, texts);
    const opened = found(LINE, isPanel ? [target.querySelector(".line h3")?.textContent ?? ""] : told);
    if (lines.length && !opened.some((line) => lines.includes(line))) yield `it shows ${lines[0]} and opens on ${opened[0] ?? "no line"}`;
    if (isPanel) yield* groupFaults(texts[0], target);
  }

  const faults = [];
  const checked = {};
  let count = 0;
  for (const link of document.querySelectorAll("main a[href], aside .members a")) {
    const targets = link.getAttribute("href").slice(1).split("&").map((id) => document.getElementById(id));
    const chapter = link.closest("section")?.id ?? "members";
    const report = (fault) => faults.push(`${chapter}: "${shownBy(link).texts[0]}" (${link.getAttribute("href")}): ${fault}`);
    if (link.matches(".close")) continue;
    if (targets.includes(null)) report("it leads nowhere");
    const target = targets.at(-1);
    if (!target?.matches("aside") && !(target?.matches(".state") && link.closest("svg, tr"))) continue;
    checked[chapter] = (checked[chapter] ?? 0) + 1;
    for (const fault of faultsOf(link, target)) report(fault);
    if (count++ % stride === 0) {
      link.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
      const others = [...document.querySelectorAll("aside")].filter((one) => one !== target && one.checkVisibility());
      if (!target.checkVisibility() || others.length) report("a click does not show it alone");
    }
  }
  return { checked, faults };
}
