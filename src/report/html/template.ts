import { escapeControlCharacters } from "../../util/formatting.ts";

/** Markup in which all data is escaped. Only `html` creates it. */
class Html {
  readonly markup: string;

  constructor(markup: string) {
    this.markup = markup;
  }
}

export type { Html };

export type Content = Html | string | number | false | undefined | readonly Content[];

/** A template tag that escapes each value, for use in an element or a quoted attribute, unless the value is `Html`. */
export function html(strings: readonly string[], ...values: Content[]): Html {
  const pieces = strings.map((markup, index) => markup.replace(/\n\s+/g, "\n") + renderContent(values[index]));
  return new Html(pieces.join(""));
}

function renderContent(content: Content): string {
  if (content === false || content === undefined) return "";
  if (content instanceof Html) return content.markup;
  if (typeof content === "object") return content.map(renderContent).join("");
  return escapeControlCharacters(String(content)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function renderSection(title: string, caption: Content, body: Content): Html {
  return html`<section><h2>${title}</h2>${caption && html`<p class="caption">${caption}</p>`}${body}</section>`;
}
