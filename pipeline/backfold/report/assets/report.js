"use strict";

const drawing = JSON.parse(document.getElementById("drawing").textContent);
const plots = [...document.querySelectorAll(".plot")];
const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
// A chart's buttons stand under it, where they cover nothing.
const config = { displayModeBar: false, showTips: false };
const FIRST_ROWS = 10;
const PRINTED_ROWS = 25;

function isDark() {
  if (root.classList.contains("printing")) return false;
  return root.dataset.theme ? root.dataset.theme === "dark" : prefersDark.matches;
}

// A copy, because Plotly writes into what it is given.
function recoloured(node, colours, isColour = false) {
  if (Array.isArray(node)) return node.map((item) => recoloured(item, colours, isColour));
  if (node === null || typeof node !== "object") return (isColour && colours[node]) || node;
  return Object.fromEntries(
    Object.entries(node).map(([key, item]) => [key, recoloured(item, colours, key.includes("color"))]),
  );
}

function draw(plot, index) {
  const { data, layout } = drawing.panels[index];
  const own = { ...layout, template: drawing.template, width: plot.clientWidth };
  // On a touch screen a drag must scroll the page.
  if (matchMedia("(pointer: coarse)").matches) own.dragmode = false;
  const figure = recoloured({ data, layout: own }, isDark() ? drawing.dark : {});
  if (plot.clientWidth < 420) figure.layout.font = { size: 11 };
  // Plotly.react would keep the legend where it stood at the earlier width.
  return Plotly.newPlot(plot, { ...figure, config });
}

// One at a time, so that the page scrolls meanwhile.
let round = 0;
async function drawAll() {
  const own = ++round;
  delete root.dataset.drawn;
  fitTables();
  for (const [index, plot] of plots.entries()) {
    await new Promise((resume) => setTimeout(resume));
    if (own !== round) return;
    await draw(plot, index).catch(console.error);
  }
  root.dataset.drawn = Math.round(performance.now());
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const rising = heading.ariaSort !== "ascending";
  const numeric = heading.classList.contains("n");
  const words = new Intl.Collator(undefined, { numeric: true });
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: numeric ? (cell.dataset.order ?? "") : cell.textContent };
  });
  keyed.sort(({ key: one }, { key: other }) => {
    if (one === "" || other === "") return (one === "") - (other === "");
    return (numeric ? one - other : words.compare(one, other)) * (rising ? 1 : -1);
  });
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = rising ? "ascending" : "descending";
  body.append(...keyed.map(({ row }) => row));
}

// A table that is too wide for its place becomes a list of rows, with each value under its heading.
function fitTables() {
  const boxes = [...document.querySelectorAll(".scroll")].filter((box) => !box.closest("details:not([open])"));
  for (const box of boxes) box.classList.remove("stacked");
  for (const box of boxes.filter((one) => one.scrollWidth > one.clientWidth)) {
    const { tHead, tBodies } = box.firstElementChild;
    const headings = [...tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const row of tBodies[0].rows) {
      [...row.cells].forEach((cell, column) => {
        cell.dataset.label = headings[column];
        cell.classList.toggle("wide", cell.textContent.length > 28);
        cell.classList.toggle("double", cell.textContent.length > 12);
      });
    }
    box.classList.add("stacked");
  }
}

function shorten(box) {
  const count = box.querySelector("tbody").rows.length;
  if (count <= PRINTED_ROWS) return;
  const button = Object.assign(document.createElement("button"), { type: "button", className: "more" });
  const toggle = () => {
    const short = box.classList.toggle("short");
    button.ariaExpanded = !short;
    button.textContent = short ? `Show all ${count.toLocaleString("en")} rows` : `Show only ${FIRST_ROWS} rows`;
  };
  toggle();
  button.addEventListener("click", () => {
    toggle();
    fitTables();
  });
  box.dataset.printed = `The first ${PRINTED_ROWS} of ${count.toLocaleString("en")} rows are printed.`;
  box.after(button);
}

async function save(button) {
  for (const plot of button.closest("figure").querySelectorAll(".plot")) {
    await Plotly.downloadImage(plot, { format: "svg", filename: button.dataset.name });
  }
}

const lists = [...document.querySelectorAll("details")];
for (const list of lists) list.addEventListener("toggle", fitTables);
for (const button of document.querySelectorAll(".save")) button.addEventListener("click", () => save(button));
document.querySelectorAll(".scroll").forEach(shorten);
for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
document.getElementById("theme").addEventListener("click", () => {
  root.dataset.theme = isDark() ? "light" : "dark";
  drawAll();
});
prefersDark.addEventListener("change", drawAll);

let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth) drawAll();
  width = innerWidth;
});

// The browser takes its picture as soon as this returns, so nothing here may wait.
const folded = [];
addEventListener("beforeprint", () => {
  root.classList.add("printing");
  folded.push(...lists.filter((list) => !list.open));
  for (const list of folded) list.open = true;
  fitTables();
  plots.forEach(draw);
});
addEventListener("afterprint", () => {
  root.classList.remove("printing");
  for (const list of folded.splice(0)) list.open = false;
  drawAll();
});

drawAll();
