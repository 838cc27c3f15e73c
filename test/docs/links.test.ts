import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { marked } from "marked";
import { expect, test } from "vitest";

const REPO = fileURLToPath(new URL("../..", import.meta.url));
const manual = readdirSync(join(REPO, "docs")).filter((name) => name.endsWith(".md"));
const PAGES = ["README.md", "CHANGELOG.md", ...manual.map((name) => `docs/${name}`)];

function tokensOf(path, types) {
  const found = [];
  marked.walkTokens(marked.lexer(readFileSync(path, "utf8")), (token) => {
    if (types.includes(token.type)) found.push(token);
  });
  return found;
}

/** The anchors that GitHub gives to a page's headings. A repeated heading gets a number. */
function anchorsOf(path) {
  const slugs = tokensOf(path, ["heading"]).map(({ text }) =>
    text
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier > 0 ? `${slug}-${earlier}` : slug;
  });
}

function resolves(page, href) {
  const [file, anchor] = href.split("#").map(decodeURIComponent);
  const target = file ? join(dirname(page), file) : page;
  return existsSync(target) && (!anchor || !target.endsWith(".md") || anchorsOf(target).includes(anchor));
}

test.each(PAGES)("every relative link and anchor in %s resolves", (name) => {
  const page = join(REPO, name);
  const links = tokensOf(page, ["link", "image"]).map(({ href }) => href);
  expect(links.filter((href) => !/^[a-z]+:/.test(href) && !resolves(page, href))).toEqual([]);
});
