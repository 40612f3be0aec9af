// Formatted numbers ($4.50, USD 5, (900), 12%, 5 kg, 1.2M) and the conversion of their units.
import { memoizeByOwner } from "../../codegen/specialization.ts";

export interface Quantity {
  /** Unsigned, with its separators. */
  readonly digits: string;
  readonly isNegative: boolean;
  /** `currency` and `unit` are "" if the text has none. */
  readonly currency: string;
  readonly unit: string;
}

/** Bounds the running time of the regular expressions. */
const MAX_LENGTH = 80;

const QUANTITY =
  /^([^\d]*?)((?<!\p{L})[.,]\d+|\d(?:[\d.,'’\s]*\d)?(?:[eE][-+]?\d+(?= ))?)(?:[.,][-–]+)?(\D*|\s?\p{L}+[23])$/u;
const PREFIX = /^([-+−–]?)\s?(.*?)(\s?)([-+−–]?)$/;
const SUFFIX = /^\s?(.*?)\s?([-−]?)$/;
const TRAILING_CURRENCY =
  /(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3}|(?<!\p{L})(?:kr|Kr|Rs|Rp|RM|Fr|zł|Kč|Ft|lei|руб)\.?|[元円원])$/u;
/** One word, or several in lower case: "Main St" is an address. */
const UNIT = /^(?:[\p{L}%‰°/][\p{L}/²³]*[23.]?|["″]|\p{Ll}+(?: \p{Ll}+){1,2})?$/u;
const CURRENCY_CODES: Partial<Record<string, string>> = { $: "USD", US$: "USD", "€": "EUR", "£": "GBP", "₹": "INR" };

let isoCurrencies: ReadonlySet<string> | undefined;

/** The currency symbol or code at the end of `text`, or "". */
function findTrailingCurrency(text: string): string {
  const currency = TRAILING_CURRENCY.exec(text)?.[0] ?? "";
  if (!/^[A-Z]{3}$/.test(currency)) return currency;
  isoCurrencies ??= new Set([...Intl.supportedValuesOf("currency"), "BTC", "ETH", "RMB"]);
  return isoCurrencies.has(currency) ? currency : "";
}

/** Splits trimmed text into a number and its formatting. The separators in `digits` are not checked. */
export function parseQuantity(text: string): Quantity | undefined {
  if (text.length > MAX_LENGTH) return undefined;
  const unbracketed = text.replace(/^(\D*)\(\s?([^()]*?)\s?\)(\D*)$/, "$1$2$3");
  const [, prefix, digits = "", suffix = ""] = QUANTITY.exec(unbracketed) ?? [];
  const [, firstSign, leadingCurrency = "", space, secondSign] = (prefix !== undefined && PREFIX.exec(prefix)) || [];
  const isRand = leadingCurrency === "R" && space !== "";
  if (firstSign === undefined || (!isRand && findTrailingCurrency(leadingCurrency) !== leadingCurrency))
    return undefined;
  // PHP-123 and PEN001 are identifiers.
  if (/[A-Za-z]$/.test(leadingCurrency) && !space && (secondSign || /^0\d/.test(digits))) return undefined;
  const [, label = "?", lastSign = ""] = SUFFIX.exec(suffix) ?? [];
  const trailingCurrency = findTrailingCurrency(label);
  const unit = label.slice(0, label.length - trailingCurrency.length).trimEnd();
  const signs = firstSign + secondSign + lastSign + (unbracketed === text ? "" : "-");
  if (signs.length > 1 || !UNIT.test(unit)) return undefined;
  const currency = leadingCurrency === "$" ? trailingCurrency || "$" : leadingCurrency || trailingCurrency;
  return { digits, isNegative: signs !== "" && signs !== "+", currency: CURRENCY_CODES[currency] ?? currency, unit };
}

/** Removes spaces and apostrophes between digit groups. Unlike a comma or a point, they are never decimal separators. */
export function removeGroupSpaces(digits: string): string {
  return digits.replace(/^[1-9]\d{0,2}(?:[\s'’]\d{3})+(?=$|[.,])/, (groups) => groups.replace(/\D/g, ""));
}

// The units that `sort` converts, so that 300 g sorts before 5 kg.

/** Maps mutually convertible normalized units to their factors. The unit "" is a number without a unit. */
export type UnitSystem = ReadonlyMap<string, number>;

/** Each key is a comma-separated list of the aliases of one unit. */
type UnitTable = Readonly<Record<string, number>>;

const MAGNITUDES: UnitTable = {
  "": 1,
  "k,K,thousand": 1e3,
  "M,MM,mn,Mio,million": 1e6,
  "B,bn,Bn,Mrd,billion": 1e9,
  "T,tn,trillion": 1e12,
};

/** In a column with a currency or a `k`, `m` means million, not meters or minutes. */
const LOWER_CASE_MAGNITUDES: UnitTable = { ...MAGNITUDES, m: 1e6, b: 1e9 };

/** A program that uses powers of 1000 never writes 1010 KB, so powers of 1024 order its output correctly too. */
const BYTES: UnitTable = {
  ",B,byte": 1,
  "k,K,kB,KB,kb,Ki,KiB": 2 ** 10,
  "M,MB,mb,Mi,MiB": 2 ** 20,
  "G,GB,gb,Gi,GiB": 2 ** 30,
  "T,TB,tb,Ti,TiB": 2 ** 40,
  "P,PB,PiB": 2 ** 50,
};

const SECONDS: UnitTable = {
  "ns,nanosecond": 1e-9,
  "us,µs,microsecond": 1e-6,
  "ms,msec,millisecond": 1e-3,
  "s,sec,second": 1,
  "m,min,minute": 60,
  "h,hr,hour": 3600,
  "d,day": 86_400,
  "w,wk,week": 604_800,
  "mo,month": 2_629_746,
  "y,yr,year": 31_556_952,
};

const METERS: UnitTable = {
  nm: 1e-9,
  µm: 1e-6,
  mm: 1e-3,
  cm: 0.01,
  "m,meter,metre": 1,
  "km,KM,Km,kilometer,kilometre": 1e3,
  'in,inch,inches,",″': 0.0254,
  "ft,foot,feet": 0.3048,
  "yd,yard": 0.9144,
  "mi,mile": 1609.344,
};

const GRAMS: UnitTable = {
  "µg,mcg": 1e-6,
  mg: 1e-3,
  "g,gram": 1,
  "kg,KG,Kg,kilogram": 1e3,
  "t,tonne": 1e6,
  "oz,ounce": 28.349523125,
  "lb,pound": 453.59237,
};

/** A column uses the first table that has all of its units. */
const UNIT_TABLES: readonly UnitTable[] = [
  MAGNITUDES,
  BYTES,
  METERS,
  GRAMS,
  SECONDS,
  { "ml,mL": 1e-3, "cl,cL": 0.01, "dl,dL": 0.1, "l,L,liter,litre": 1 },
  { "%": 1, "‰": 0.1 },
  { "st,nd,rd,th": 1 },
  // Which of credit and debit is negative depends on the account.
  { "CR,Cr": 1 },
  { "DR,Dr": 1 },
  { "°C,℃": 1 },
  { "°F,℉": 1 },
  { "km/h,kph": 1, mph: 1.609344, "m/s": 3.6 },
  { mW: 1e-3, W: 1, kW: 1e3, MW: 1e6, GW: 1e9 },
  { Wh: 1, kWh: 1e3, MWh: 1e6, GWh: 1e9, TWh: 1e12 },
  { mV: 1e-3, V: 1, kV: 1e3 },
  { Hz: 1, kHz: 1e3, MHz: 1e6, GHz: 1e9 },
  { bps: 1, kbps: 1e3, Mbps: 1e6, Gbps: 1e9 },
];

/** Unit names may be in any case, singular or plural. Symbols are case-sensitive: Mb is not MB, and M is not m. */
export function normalizeUnit(unit: string): string {
  const symbol = unit.replace(/\.$/, "").replace("μ", "µ");
  return symbol.length > 2 ? symbol.toLowerCase().replace(/(?<=..)s$/, "") : symbol;
}

/** Built on first use, because most columns have no units. */
function getUnitSystem(table: UnitTable): UnitSystem {
  return memoizeByOwner(table, "system", () => {
    const entries = Object.entries(table);
    return new Map(entries.flatMap(([units, factor]) => units.split(",").map((unit) => [normalizeUnit(unit), factor])));
  });
}

export function getSecondsPerUnit(unit: string): number | undefined {
  return getUnitSystem(SECONDS).get(normalizeUnit(unit));
}

export function isKnownUnit(unit: string): boolean {
  return unit === "b" || findUnitSystem([unit], false, false) !== undefined;
}

/** `units` are normalized. `isByteCount` decides whether `B` is bytes or billions. */
export function findUnitSystem(
  units: readonly string[],
  hasCurrency: boolean,
  isByteCount: boolean,
): UnitSystem | undefined {
  const preferred = isByteCount ? [BYTES] : hasCurrency || units.includes("k") ? [LOWER_CASE_MAGNITUDES] : [];
  const table = [...preferred, ...UNIT_TABLES].find((candidate) =>
    units.every((unit) => getUnitSystem(candidate).has(unit)),
  );
  return table && getUnitSystem(table);
}
