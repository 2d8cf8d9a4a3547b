// The table: it sorts, filters, and adds rows as they are scrolled to.
"use strict";

const BATCH = 100;
const KIND_NAMES = { run: "processes", stage: "stages", test: "tests", fixture: "fixtures" };

/** A lower bound sorts by its figure, and as the larger of two that are equal. */
const isLowerBound = (row, column) => row.texts[column].startsWith(">=");

class Table {
  constructor(state) {
    this.state = state;
    this.node = document.getElementById("table");
    this.scroller = document.getElementById("scroller");
    this.filter = document.getElementById("filter");
    this.rows = report.rows.filter((row) => row.kind !== "total");
    this.kinds = new Set();
    this.marks = new Set();
    this.added = report.columns.findIndex((column) => column.heading === "added");
    this.mostAdded = largest(this.rows.filter((row) => row.kind !== "run").map((row) => this.value(row, this.added)));
    this.sorting = this.rows.some((row) => row.kind === "test") ? { column: this.added, sign: -1 } : null;
    this.addHeadings();
    this.addChips();
    this.node.tFoot.append(this.rowNode(report.rows[0]));
    this.filter.oninput = () => this.update();
    this.scroller.onscroll = () => {
      const { scrollHeight, scrollTop, clientHeight } = this.scroller;
      if (scrollHeight - scrollTop < 3 * clientHeight) this.showMore();
    };
    this.update();
  }

  /** Column -1 is the name. An unknown figure is null. */
  value(row, column) {
    if (column < 0) return row.name;
    return Array.isArray(row.values[column]) ? null : row.values[column];
  }

  addHeadings() {
    [{ heading: "name", meaning: "" }, ...report.columns].forEach(({ heading, meaning }, place) => {
      const column = place - 1;
      const firstSign = column < 0 ? 1 : -1;
      const cell = element("th", "", element("button", "", heading));
      cell.title = meaning;
      cell.onclick = () => {
        const sign = this.sorting?.column === column ? this.sorting.sign : null;
        // A third click goes back to the order of time.
        this.sorting = sign === -firstSign ? null : { column, sign: sign ? -firstSign : firstSign };
        this.update();
      };
      this.node.tHead.rows[0].append(cell);
    });
  }

  addChips() {
    const counted = (words) => words.reduce((all, word) => all.set(word, (all.get(word) ?? 0) + 1), new Map());
    const add = (word, text, count, chosen, className) => {
      const toggle = (pressed) => {
        chosen[pressed ? "add" : "delete"](word);
        this.update();
      };
      document.getElementById("row-chips").append(chip(`${text} ${count.toLocaleString("en")}`, false, toggle, className));
    };
    const kinds = counted(this.rows.map((row) => row.kind));
    if (kinds.size > 1) kinds.forEach((count, kind) => add(kind, KIND_NAMES[kind], count, this.kinds));
    counted(this.rows.flatMap((row) => row.marks)).forEach((count, mark) =>
      add(mark, mark, count, this.marks, MILD_MARKS.includes(mark) ? "" : "bad"),
    );
  }

  update() {
    const words = this.filter.value.toLowerCase().split(/\s+/);
    this.matching = this.rows.filter(
      (row) =>
        (!this.kinds.size || this.kinds.has(row.kind)) &&
        (!this.marks.size || row.marks.some((mark) => this.marks.has(mark))) &&
        words.every((word) => row.name.toLowerCase().includes(word)),
    );
    if (this.sorting) {
      const { column, sign } = this.sorting;
      const { compare } = new Intl.Collator("en", { numeric: true });
      this.matching.sort((first, second) => {
        const [a, b] = [this.value(first, column), this.value(second, column)];
        // Whole processes would always lead, and an unknown figure is neither large nor small.
        const apart = (first.kind === "run") - (second.kind === "run") || (a === null) - (b === null);
        if (apart || column < 0) return apart || sign * compare(a, b);
        return sign * (a - b || isLowerBound(first, column) - isLowerBound(second, column));
      });
    }
    [...this.node.tHead.rows[0].cells].forEach((cell, place) => {
      cell.ariaSort = this.sorting?.column === place - 1 ? (this.sorting.sign > 0 ? "ascending" : "descending") : null;
    });
    const [shown, all] = [this.matching, this.rows].map((rows) => rows.length.toLocaleString("en"));
    document.getElementById("count").textContent =
      `${shown === all ? all : `${shown} of ${all}`} row${this.rows.length === 1 ? "" : "s"}`;
    this.node.tBodies[0].replaceChildren();
    this.scroller.scrollTop = 0;
    this.showMore();
  }

  showMore() {
    const body = this.node.tBodies[0];
    body.append(...this.matching.slice(body.rows.length, body.rows.length + BATCH).map((row) => this.rowNode(row)));
  }

  rowNode(row) {
    const details = row.kind === "run" ? ["whole process"] : (row.details ?? []);
    const name = element(
      "td",
      "",
      element("span", "name", row.name),
      ...details.map((detail) => element("span", "detail", detail)),
      ...row.marks.map((mark) => element("span", `mark ${MILD_MARKS.includes(mark) ? mark : "bad"}`, mark)),
      ...(row.findings ?? []).map((message) => element("div", "finding", message)),
    );
    const figures = row.texts.map((text, column) => {
      const value = this.value(row, column);
      const cell = element("td", value === null ? "unknown" : value ? "" : "zero", text);
      if (value === null) cell.title = report.reasons[row.values[column][0]];
      if (column === this.added && value > 0 && !["total", "run"].includes(row.kind)) {
        cell.className = "bar";
        cell.style.setProperty("--share", value / this.mostAdded);
      }
      return cell;
    });
    const node = element("tr", row === this.state.chosen ? "chosen" : "", name, ...figures);
    node.tabIndex = 0;
    node.onclick = () => this.state.choose(row.kind === "total" ? null : row);
    node.onkeydown = (event) => event.key === "Enter" && node.click();
    return node;
  }

  markChosen() {
    [...this.node.tBodies[0].rows].forEach((node, i) => node.classList.toggle("chosen", this.matching[i] === this.state.chosen));
  }
}
