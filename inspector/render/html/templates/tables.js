// Tables that sort, filter and fold, and lists that start short. On paper and without this script they are whole.

const SHORT_TABLE = 12; // rows that a long table starts with
const byText = new Intl.Collator("en", { numeric: true }).compare;

function treeOf(rows) {
  const root = { children: [] };
  const path = [root];
  [...rows].forEach((row, number) => {
    const depth = Number(row.dataset.depth);
    const node = { row, number, parent: path[depth], children: [], startsOpen: "open" in row.dataset };
    path[depth].children.push(node);
    path[depth + 1] = node;
  });
  return root;
}

function descendants(node) {
  return node.children.flatMap((child) => [child, ...descendants(child)]);
}

// Blank and unknown cells go last in either direction.
function comparison(column, isNumeric, sign) {
  const keyOf = ({ row }) => (isNumeric ? row.cells[column].dataset.value : row.cells[column].textContent);
  return (first, second) => {
    const [a, b] = [keyOf(first), keyOf(second)];
    if (!a || !b) return Number(!a) - Number(!b);
    return sign * (isNumeric ? a - b : byText(a, b));
  };
}

// Its order, its filter and what is unfolded are settings in the page's address, and nowhere else.
class Table {
  constructor(element, name) {
    this.element = element;
    this.name = name;
    this.headings = [...element.tHead.rows[0].cells];
    this.root = treeOf(element.tBodies[0].rows);
    this.nodes = descendants(this.root);
    this.order = "";
    this.controls = document.createElement("div");
    this.controls.className = "controls";
    element.parentElement.after(this.controls);
    if (element.matches(".nested")) this.addFolding();
    else if (this.nodes.length > SHORT_TABLE + 3) this.addShortening();
    if (this.nodes.length > 1) this.addSorting();
    document.addEventListener("address", () => this.update());
    element.addEventListener("sought", ({ target }) => this.bringOut(target.closest("tr")));
  }

  get(setting) {
    return address.get(`${this.name}-${setting}`) ?? "";
  }

  set(setting, value) {
    remember(`${this.name}-${setting}`, value);
    this.update();
  }

  setOpen(nodes, isOpen) {
    for (const node of nodes) node.isOpen = isOpen;
    const flipped = this.nodes.filter((node) => node.children.length && node.isOpen !== node.startsOpen);
    this.set("flip", flipped.map((node) => node.number).join("."));
  }

  bringOut(row) {
    if (!row.matches(".folded")) return;
    const above = (node) => (node.parent.row ? [node.parent, ...above(node.parent)] : []);
    if (this.more) this.set("rows", "all");
    else this.setOpen(above(this.nodes.find((node) => node.row === row)), true);
  }

  addFolding() {
    for (const node of this.nodes) {
      const name = node.row.querySelector(".name div").lastElementChild;
      if (node.children.length) {
        node.toggle = button("", () => this.setOpen([node], !node.isOpen), `Fold or unfold ${name.textContent}`);
      }
      name.before(node.toggle ?? document.createElement("i"));
    }
    this.controls.append(
      button("Unfold all", () => this.setOpen(this.nodes, true)),
      button("Fold all", () => this.setOpen(this.nodes, false)),
    );
  }

  addShortening() {
    this.more = button("", () => {
      this.set("rows", this.get("rows") ? "" : "all");
      if (!this.get("rows")) this.more.scrollIntoView({ block: "nearest" });
    });
    this.count = document.createElement("small");
    this.controls.append(this.more, this.count);
    this.search = document.createElement("input");
    this.search.type = "search";
    this.search.placeholder = this.search.ariaLabel = "Filter rows";
    this.search.addEventListener("input", () => this.set("filter", this.search.value));
    this.element.parentElement.before(this.search);
  }

  // An order is a column's number, after "+" or "-".
  addSorting() {
    for (const heading of this.headings) {
      const at = heading.cellIndex;
      const [first, second] = heading.matches(".number") ? [`-${at}`, `+${at}`] : [`+${at}`, `-${at}`];
      const hasValues = this.nodes.some(({ row }) => row.cells[at].dataset.value);
      if (heading.textContent && (hasValues || !heading.matches(".number"))) {
        heading.replaceChildren(button(heading.textContent, () => this.set("sort", this.order === first ? second : first)));
      }
    }
  }

  sort(order) {
    this.order = order;
    const heading = this.headings[order.slice(1)];
    const sign = order.startsWith("-") ? -1 : 1;
    for (const other of this.headings) other.removeAttribute("aria-sort");
    heading?.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
    const compare = heading ? comparison(heading.cellIndex, heading.matches(".number"), sign) : () => 0;
    for (const node of [this.root, ...this.nodes]) node.children.sort((a, b) => compare(a, b) || a.number - b.number);
    this.element.tBodies[0].append(...descendants(this.root).map((node) => node.row));
  }

  update() {
    if (this.get("sort") !== this.order) this.sort(this.get("sort"));
    const flipped = new Set(this.get("flip").split("."));
    for (const node of this.nodes) node.isOpen = node.startsOpen !== flipped.has(String(node.number));
    const words = this.get("filter").toLowerCase().match(/\S+/g) ?? [];
    const unfolded = (node) => node.children.flatMap((child) => [child, ...(child.isOpen ? unfolded(child) : [])]);
    const has = (row, word) => [...row.cells].some((cell) => cell.textContent.toLowerCase().includes(word));
    const matching = unfolded(this.root).filter(({ row }) => words.every((word) => has(row, word)));
    const isShort = this.more && !this.get("rows");
    const shown = new Set(isShort ? matching.slice(0, SHORT_TABLE) : matching);
    for (const node of this.nodes) {
      node.row.classList.toggle("folded", !shown.has(node));
      node.toggle?.setAttribute("aria-expanded", node.isOpen);
    }
    if (this.more) {
      this.more.hidden = matching.length <= SHORT_TABLE;
      this.more.textContent = isShort ? `Show all ${matching.length} rows` : "Show fewer";
      this.count.textContent = matching.length ? "" : "No row matches.";
      if (this.search.value !== this.get("filter")) this.search.value = this.get("filter");
    }
  }
}

// What has `data-more` waits behind a button with those words.
function foldAway(element, name) {
  const unfold = () => {
    remember(name, "shown");
    update();
  };
  const more = button(element.dataset.more, () => {
    unfold();
    element.querySelector("a")?.focus();
  });
  const controls = document.createElement("div");
  const update = () => {
    element.classList.toggle("folded", !address.has(name));
    controls.hidden = address.has(name);
  };
  controls.className = "controls";
  controls.append(more);
  element.before(controls);
  document.addEventListener("address", update);
  element.addEventListener("sought", unfold);
}

for (const section of document.querySelectorAll("main > section")) {
  section.querySelectorAll(".table table").forEach((one, at) => new Table(one, `${section.id}-table${at + 1}`));
  section.querySelectorAll("[data-more]").forEach((one, at) => foldAway(one, `${section.id}-more${at + 1}`));
}
