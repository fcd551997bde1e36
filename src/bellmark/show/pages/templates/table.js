// A report's long tables. Columns stay in typed arrays, and only one page of rows is in the
// document. `packing.py` makes the data. Names reach the page as textContent alone.

const LONG_NAME = 40;
// Up to this many rows are shown at once.
const FEW_ROWS = 50;
// With more rows than this, searching waits for a pause in the typing, and sorting says so.
const QUICK_ROWS = 50_000;
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$|^[-+]?inf$/;
const HOLDS = {
  "=": (order) => order === 0,
  "!=": (order) => order !== 0,
  "<": (order) => order < 0,
  ">": (order) => order > 0,
  "<=": (order) => order <= 0,
  ">=": (order) => order >= 0,
};

const grouped = (number) => number.toLocaleString("en");
const numberIn = (text) => (NUMBER.test(text) ? Number(text.replace("inf", "Infinity")) : NaN);
const typedNumber = (text) => numberIn(text.replace(/(?<=\d),(?=\d{3}\b)/g, ""));
const foldedNames = (column) => (column.folded ??= column.names.map((name) => name.toLowerCase()));

async function inflated(text) {
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (c) => c.charCodeAt());
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function interleaved(planes, Kind) {
  const width = Kind.BYTES_PER_ELEMENT, rows = planes.length / width;
  const bytes = new Uint8Array(planes.length);
  for (let plane = 0; plane < width; plane++) {
    for (let row = 0; row < rows; row++) bytes[row * width + plane] = planes[plane * rows + row];
  }
  return new Kind(bytes.buffer);
}

async function unpacked(packed) {
  const columns = await Promise.all(packed.map(async ({ data, names, ...column }) => {
    column.cells = interleaved(await inflated(data), names ? Uint32Array : Float64Array);
    if (names) {
      const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(await inflated(names));
      column.names = text.split("\n");
    }
    return column;
  }));
  for (const { cells, base } of columns.filter((column) => column.base != null)) {
    const own = new Uint32Array(cells.buffer), other = new Uint32Array(columns[base].cells.buffer);
    for (let at = 0; at < own.length; at++) own[at] += other[at];
  }
  return columns;
}

// A bound is rounded outwards, so that it is still true as shown.
function rounded(number, { digits, rounding }) {
  if (!rounding) return Number(number.toPrecision(digits));
  const [mantissa, exponent] = Math.abs(number).toExponential(100).replace(".", "").split("e");
  const grows = Math.sign(number) === rounding && /[1-9]/.test(mantissa.slice(digits));
  const kept = Number(mantissa.slice(0, digits)) + grows;
  return Math.sign(number) * Number(`${kept}e${exponent - digits + 1}`);
}

function cellText(column, row) {
  const cell = column.cells[row];
  if (column.names) return column.names[cell];
  if (!Number.isFinite(cell)) return cell > 0 ? "inf" : cell < 0 ? "-inf" : "";
  if (column.kind === "whole") return String(cell);
  const shown = rounded(cell, column), size = Math.abs(shown);
  if (size && (size < 1e-4 || size >= 1e9)) return shown.toExponential();
  const isInexact = Math.abs(shown - cell) > 1e-12 * size && size < 10 ** column.digits;
  return isInexact ? shown.toPrecision(column.digits) : String(shown);
}

// A test is a function from a row to whether it stays.
function nameTest(column, holds) {
  const stays = foldedNames(column).map(holds), cells = column.cells;
  return (row) => stays[cells[row]];
}

function phraseTest(columns, phrase) {
  const tests = columns.flatMap((column) => {
    if (column.names) return nameTest(column, (name) => name.includes(phrase));
    return column.kind === "whole" ? numberTest(column, "=", typedNumber(phrase)) : [];
  });
  return (row) => tests.some((test) => test(row));
}

// Numbers are compared as they are shown.
function numberTest(column, sign, wanted) {
  const cells = column.cells, holds = HOLDS[sign];
  const near = column.digits ? Math.abs(wanted) * 10 ** (1 - column.digits) : 0;
  let last, shown;
  return (row) => {
    let cell = cells[row];
    if (cell !== wanted && Math.abs(cell - wanted) < near) {
      if (cell !== last) [last, shown] = [cell, rounded(cell, column)];
      cell = shown;
    }
    return holds(cell === wanted ? 0 : cell - wanted);
  };
}

function conditionIn(columns, part) {
  const [, title, sign, value] = part.match(/^(.+?)\s*(<=|>=|!=|==?|<|>)\s*(.*)$/) ?? [];
  const column = columns.find((each) => each.title.toLowerCase() === title?.replaceAll("_", " "));
  return { column, sign, value };
}

// "and" divides a search, but not a name that a condition gives whole.
function partsOf(columns, search) {
  const pieces = search.toLowerCase().split(" and "), parts = [];
  const first = (count) => pieces.slice(0, count).join(" and ").trim();
  const isName = ({ column, value }) => column?.names && foldedNames(column).includes(value);
  while (pieces.length) {
    let count = pieces.length;
    while (count > 1 && !isName(conditionIn(columns, first(count)))) count--;
    parts.push(first(count));
    pieces.splice(0, count);
  }
  return parts.filter(Boolean);
}

// "COLUMN SIGN VALUE" is a condition. Anything else is looked for in the names.
function testOf(columns, part) {
  const { column, sign, value } = conditionIn(columns, part);
  if (!column) return phraseTest(columns, part);
  const relation = sign.replace("==", "=");
  if (!value) return () => true;
  if (!column.names) return numberTest(column, relation, typedNumber(value));
  if (relation === "=" || relation === "!=") {
    return nameTest(column, (name) => (name === value) === (relation === "="));
  }
  return nameTest(column, (name) => HOLDS[relation](numberIn(name) - typedNumber(value)));
}

// Each row's key, with NaN for a blank. Names that are numbers come first; in others, 9 is before 10.
function sortKeys(column) {
  if (!column.names) return column.cells;
  const counted = (digits) => `0${String.fromCharCode(digits.length)}${digits}`;
  const keys = column.names.map((name) => name.toLowerCase().replace(/\d+/g, counted));
  const numbers = column.names.map((name) => (NUMBER.test(name) ? numberIn(name) : Infinity));
  const compare = (a, b) => numbers[a] - numbers[b] || (keys[a] < keys[b] ? -1 : keys[a] > keys[b]);
  const order = keys.map((_, at) => at).sort(compare);
  const ranks = new Float64Array(keys.length);
  order.forEach((at, rank) => { ranks[at] = keys[at] ? rank : NaN; });
  return new Float64Array(column.cells).map((code) => ranks[code]);
}

function allRows(count) {
  return new Uint32Array(count).map((_, row) => row);
}

// A radix sort on the keys' bits. Ties keep their order, and blanks come last.
function sortedRows(keys, direction) {
  const count = keys.length;
  const words = new Uint16Array(keys.map((key) => key * direction + 0).buffer);
  for (let row = 0; row < count; row++) {
    const at = 4 * row, isNegative = words[at + 3] >= 0x8000;
    if (Number.isNaN(keys[row])) words.fill(0xffff, at, at + 4);
    else if (isNegative) for (let word = at; word < at + 4; word++) words[word] ^= 0xffff;
    else words[at + 3] ^= 0x8000;
  }
  let rows = allRows(count), spare = new Uint32Array(count);
  for (let word = 0; word < 4; word++) {
    const starts = new Uint32Array(0x10001);
    for (let row = 0; row < count; row++) starts[words[4 * row + word] + 1]++;
    for (let digit = 0; digit < 0x10000; digit++) starts[digit + 1] += starts[digit];
    for (let at = 0; at < count; at++) spare[starts[words[4 * rows[at] + word]]++] = rows[at];
    [rows, spare] = [spare, rows];
  }
  return rows;
}

// A search that this table answers.
function example(columns) {
  const short = columns.filter((column) => column.names?.[0] && column.names[0].length < 20);
  const named = short.find((column) => column.title === "action") ?? short[0];
  const figure = columns.find((column) => column.digits && Number.isFinite(column.cells[0]));
  const parts = [
    named ? `${named.title} = ${named.names[0]}` : `${columns[0].title} = ${cellText(columns[0], 0)}`,
    figure && `${figure.title} >= ${rounded(figure.cells[0], { digits: 2, rounding: -1 })}`,
  ];
  return parts.filter(Boolean).join(" and ");
}

class Sheet {
  sorted = null;
  direction = 0;
  page = 1;
  // For each row, whether the search keeps it; null without a search.
  stays = null;

  constructor(section, columns, count) {
    Object.assign(this, { columns, count, order: allRows(count) });
    const find = (selector) => section.querySelector(selector);
    this.search = find(".search input");
    this.status = find("[role=status]");
    this.pager = find("nav");
    this.size = find("select");
    this.number = find("nav input");
    this.buttons = section.querySelectorAll("nav button");
    find(".scroll").replaceChildren(this.emptyTable());
    find(".search").hidden = !count;
    if (count) find(".hint").textContent = `A name, or conditions: ${example(columns)}`;

    if (count <= FEW_ROWS) this.size.selectedIndex = 1;

    let waiting;
    this.search.oninput = () => {
      clearTimeout(waiting);
      if (count > QUICK_ROWS) waiting = setTimeout(() => this.filter(), 150);
      else this.filter();
    };
    this.size.onchange = () => this.show(1);
    this.number.onchange = () => this.show(Math.trunc(this.number.value));
    for (const button of this.buttons) {
      button.onclick = () => this.show(this.page + Number(button.value));
    }
    this.filter();
  }

  emptyTable() {
    const table = document.createElement("table"), titles = table.createTHead().insertRow();
    for (const column of this.columns) {
      column.header = titles.appendChild(document.createElement("th"));
      Object.assign(column.header, { scope: "col", className: column.names ? "name" : "" });
      const button = column.header.appendChild(document.createElement("button"));
      Object.assign(button, { textContent: column.title, onclick: () => this.askToSort(column) });
    }
    this.body = table.createTBody();
    return table;
  }

  askToSort(column) {
    if (this.count <= QUICK_ROWS) return this.sort(column);
    this.status.textContent = "Sorting…";
    column.header.classList.add("busy");
    // After the next frame, so that the reader sees why the page is still.
    requestAnimationFrame(() => setTimeout(() => {
      this.sort(column);
      column.header.classList.remove("busy");
    }));
  }

  // Up, down, and back to the order given.
  sort(column) {
    this.direction = column !== this.sorted ? 1 : this.direction > 0 ? -1 : 0;
    this.sorted?.header.removeAttribute("aria-sort");
    this.sorted = this.direction ? column : null;
    if (this.sorted) {
      column.header.setAttribute("aria-sort", this.direction > 0 ? "ascending" : "descending");
      this.order = sortedRows((column.keys ??= sortKeys(column)), this.direction);
    } else {
      this.order = allRows(this.count);
    }
    this.select();
  }

  filter() {
    const tests = partsOf(this.columns, this.search.value).map((part) => testOf(this.columns, part));
    this.stays = tests.length ? new Uint8Array(this.count).fill(1) : null;
    for (const test of tests) {
      for (let row = 0; row < this.count; row++) this.stays[row] &&= test(row);
    }
    this.select();
  }

  select() {
    this.rows = this.stays ? this.order.filter((row) => this.stays[row]) : this.order;
    this.show(1);
  }

  show(page) {
    const size = Number(this.size.value), found = this.rows.length;
    const pages = Math.max(Math.ceil(found / size), 1);
    this.page = Math.min(Math.max(page, 1), pages);
    const first = (this.page - 1) * size, rows = this.rows.subarray(first, first + size);
    this.body.replaceChildren();
    for (const row of rows) {
      const line = this.body.insertRow();
      for (const column of this.columns) {
        const cell = line.insertCell(), text = cellText(column, row);
        cell.textContent = text;
        if (column.names) cell.className = text.length > LONG_NAME ? "name long" : "name";
      }
    }
    const span = `Rows ${grouped(first + 1)} to ${grouped(first + rows.length)} of ${grouped(found)}`;
    const sought = this.stays ? ` with “${this.search.value}”, among ${grouped(this.count)}` : "";
    const sorted = this.sorted ? `, by ${this.sorted.title}` : "";
    this.status.textContent = found ? span + sought + sorted : `No rows${sought}`;
    this.pager.hidden = this.count <= FEW_ROWS;
    this.pager.querySelector("span").textContent = grouped(pages);
    Object.assign(this.number, { value: this.page, max: pages });
    // A disabled button would lose the keyboard's place.
    this.buttons[0].setAttribute("aria-disabled", this.page === 1);
    this.buttons[1].setAttribute("aria-disabled", this.page === pages);
  }
}

const sources = document.querySelectorAll("script[type='application/json']");
document.querySelectorAll(".sheet").forEach(async (section, at) => {
  const status = section.querySelector("[role=status]");
  status.textContent = "Loading the rows…";
  try {
    const { rows, columns } = JSON.parse(sources[at].textContent);
    sources[at].remove();
    new Sheet(section, await unpacked(columns), rows);
  } catch (error) {
    status.textContent = `This browser cannot show the rows: ${error.message}`;
  }
});
