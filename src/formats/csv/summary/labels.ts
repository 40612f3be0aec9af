// Recognizes the labels of total rows, in the languages of the common spreadsheets and report tools.

/** Terms that only ever label a total. */
const DEFINITE_TERMS = [
  "grand ?totals?|overall totals?|sub[- ]?tota(?:l|ls|le|al)|(?:sous|sub)[- ]tota(?:l|ux)",
  "grand (?:average|count|max|min)|(?:total|overall) result|(?:closing|ending) balance|endsaldo",
  "total g[eé]n[eé]ral|total geral|totale (?:complessivo|generale|parziale)|eindtotaal|totaal generaal",
  "gesamt(?:ergebnis|summe)|zwischensumme|teilergebnis|endsumme|totalsum(?:ma)?|delsum(?:ma)?|hovedtotal|kaikki yhteensä",
  "suma końcowa|celkový součet|mezisoučet|végösszeg|genel toplam|ara toplam|total keseluruhan",
  "общий итог|промежуточный итог|загальний підсумок|γενικό άθροισμα|الإجمالي الكلي|סכום כולל|ผลรวมทั้งหมด",
  "总计|總計|総計|総合計|小计|小計|총합계|총계|소계",
].join("|");

/** Terms that may also be a name, or a word in one. */
const TERMS = [
  "tota(?:l|ls|le|les|li|lt|al|ux|is)|sum|summ[ae]|suma|somm?a|somme|gesamt(?:betrag|wert)?|insgesamt|ergebnis|yhteensä|i alt",
  "razem|ogółem|celkem|součet|spolu|ukupno|összesen|összeg|toplam|toplamı|jumlah|tổng(?: cộng)?",
  'итого?|всего|сумма|разом|всього|підсумок|σύνολο|άθροισμα|المجموع|الإجمالي|סה["״]כ|סך הכל|(?:ผล)?รวม|कुल',
  "合计|合計|汇总|匯總|加總|集計|합계|요약",
].join("|");

/** Terms that are labels only as an entire cell. pandas writes `All`. */
const ENTIRE_CELL_TERMS = "all|overall|σ|∑|計|计|계";
const STATISTIC_TERMS =
  "average|avg|mean|median|min(?:imum)?|max(?:imum)?|count|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|среднее|平均";

const ANY_TERM = `(?:(${DEFINITE_TERMS})|${TERMS})`;
const WORD_BOUNDARY = "[^\\p{L}\\p{N}]|\\p{sc=Han}|\\p{sc=Hangul}";
const ENTIRE_CELL = new RegExp(`^(?:${ANY_TERM}|${ENTIRE_CELL_TERMS})$`, "u");
const PREFIX = new RegExp(`^${ANY_TERM}(?=${WORD_BOUNDARY})(\\s*[:：])?(.+)$`, "u");
const SUFFIX = new RegExp(`(?<=${WORD_BOUNDARY})${ANY_TERM}$`, "u");
const STATISTIC = new RegExp(`^(?:${STATISTIC_TERMS})$|^(.+) (?:average|count|max|min)$`, "u");
/** Terms that are more often values than labels (`ALL` is a currency), and `All regions` or `north Result`. All are `partial`. */
const WEAK_LABEL = /^(?:all|summary|trailer|result|all (?!other)(.+)|(.+) result)$/;
const PUNCTUATION = /^[\s*=#<>()[\]:：.–—-]+|[\s*=#<>()[\]:：.–—-]+$/g;
const MAX_LABEL_LENGTH = 100;

/** A prefilter that every ASCII label matches. The stems are few and short, so that it is fast on ordinary text. */
const ASCII_STEMS =
  /tota|\bsu?o?m{1,2}[ae]?\b|summ|gesamt|ergebnis|\b(?:over)?all\b|result|trailer|balance|saldo|grand |average|yhteens|i alt|razem|celkem|spolu|ukupno|toplam|jumlah|delsum/i;
const LABEL_STEMS = new RegExp(
  `${ASCII_STEMS.source}|^\\W*(?:${ENTIRE_CELL_TERMS}|${STATISTIC_TERMS})\\W*$| (?:count|max|min)$`,
  "i",
);
const NON_ASCII_TERMS = new RegExp(
  `${DEFINITE_TERMS}|${TERMS}|${ENTIRE_CELL_TERMS}`
    .split(/\|(?![^(]*\))/)
    .filter((term) => /[^\0-\x7f]/.test(term))
    .join("|"),
  "i",
);

export interface TotalLabel {
  /**
   * `definite`: `Grand Total`, `Subtotal`, `Total: Search`. `exact`: `Total`. `partial`: `north Total`, but also
   * `Total Energies`. `statistic`: `Average`, `north Average`.
   */
  readonly kind: "definite" | "exact" | "partial" | "statistic";
  /** The cell, in lower case. */
  readonly text: string;
  /** The rest of the cell, such as the key of a subtotal's group. */
  readonly qualifier: string;
}

export function mayContainLabel(text: string): boolean {
  return ASCII_STEMS.test(text) || NON_ASCII_TERMS.test(text);
}

export function parseLabel(cell: string): TotalLabel | undefined {
  if (cell.length > MAX_LABEL_LENGTH || !(LABEL_STEMS.test(cell) || /[^\0-\x7f]/.test(cell))) return undefined;
  // Chinese and Japanese reports space out the characters of a label.
  const text = normalizeText(cell).replace(/^(\p{sc=Han})\s+(\p{sc=Han})$/u, "$1$2");
  const entireCell = text === "all" && !cell.includes("All") ? null : ENTIRE_CELL.exec(text);
  if (entireCell) return { kind: entireCell[1] ? "definite" : "exact", text, qualifier: "" };
  const prefix = PREFIX.exec(text);
  if (prefix) {
    const qualifier = normalizeText(prefix[3]!).replace(/^(?:for|of|de|du|für|per) /, "");
    return { kind: prefix[1] || prefix[2] ? "definite" : "partial", text, qualifier };
  }
  const suffix = SUFFIX.exec(text);
  if (suffix)
    return { kind: suffix[1] ? "definite" : "partial", text, qualifier: normalizeText(text.slice(0, suffix.index)) };
  const weak = WEAK_LABEL.exec(text);
  if (weak) return { kind: "partial", text, qualifier: weak[1] ?? weak[2] ?? "" };
  const statistic = STATISTIC.exec(text);
  return statistic ? { kind: "statistic", text, qualifier: statistic[1] ?? "" } : undefined;
}

/** Converts `cell` to lower case, and trims punctuation. Truncates it to `MAX_LABEL_LENGTH`, which bounds the cost. */
export function normalizeText(cell: string): string {
  return cell.slice(0, MAX_LABEL_LENGTH).replace(PUNCTUATION, "").toLowerCase();
}
