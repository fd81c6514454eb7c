// A page of samples. It never scrolls, so accepting a page accepts only what was in view.

import { el } from "./dom.js";
import { OPEN, badge, chip, idOf, image, valueCell } from "./samples.js";

const GAP = 10;
const SMALLEST_TILE = { image: [150, 190], text: [330, 125] };
const TABLE_LINE = 36;
const MOST_TILES = 60;

export function gridShape(run, stage) {
  const width = stage.clientWidth - 3 * GAP;
  const height = stage.clientHeight - 3 * GAP;
  const fit = (room, each) => Math.max(1, Math.floor(room / each));
  if (run.kind === "table") {
    return { columns: 1, lines: Math.min(MOST_TILES, fit(height - TABLE_LINE, TABLE_LINE)) };
  }
  const [tileWidth, tileHeight] = SMALLEST_TILE[run.kind];
  const columns = fit(width + GAP, tileWidth + GAP);
  const lines = Math.min(fit(height + GAP, tileHeight + GAP), fit(MOST_TILES, columns));
  return { columns, lines };
}

/** `first` is the first sample's place in the queue, and `at` the chosen one's. */
export function grid(run, samples, { columns, lines }, first, at) {
  const item = (tag, sample, index, ...children) => {
    const decided = sample.state === OPEN ? "" : "decided";
    const attributes = { "data-do": "goTo", "data-with": first + index };
    attributes["aria-current"] = first + index === at;
    return el(`${tag}.tile.${decided}`, attributes, ...children);
  };
  if (run.kind === "table") return table(run, samples, item);
  const tiles = el(`ul.grid.${run.kind}`, samples.map((sample, index) => {
    const content = run.kind === "image"
      ? el("div.frame", image(sample.row, "small"))
      : el("p", { dir: "auto" }, sample.text);
    const tile = item("li", sample, index, content, labels(run, sample));
    tile.title = [sample.id, `score ${sample.score.toFixed(2)}`, sample.reason].filter(Boolean).join(", ");
    return tile;
  }));
  tiles.style.gridTemplate = `repeat(${lines}, minmax(0, 1fr)) / repeat(${columns}, minmax(0, 1fr))`;
  return tiles;
}

function labels(run, sample) {
  const agreed = sample.suggested === sample.given;
  const next = badge(run, sample) ?? (agreed ? null : chip(run, sample.suggested, sample));
  return el("div.labels", chip(run, sample.given, sample), next && el("span.arrow", "→"), next);
}

function table(run, samples, item) {
  const names = samples[0].values.map(([name]) => el("th", { title: name }, name));
  const hasReasons = samples.some((sample) => sample.reason);
  const head = el("tr", el("th", "Given → suggested"), el("th", "Score"),
    hasReasons && el("th", "Reason"), names, el("th", "Id"));
  const lines = samples.map((sample, index) => item("tr", sample, index,
    el("td", labels(run, sample)), el("td", sample.score.toFixed(2)),
    hasReasons && el("td", { title: sample.reason }, sample.reason),
    sample.values.map(([, value]) => valueCell(value)), el("td", idOf(run, sample))));
  return el("div.grid.scroller", el("table", el("thead", head), el("tbody", lines)));
}
