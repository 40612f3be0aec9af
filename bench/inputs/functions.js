import { defineInput } from "./define-input.js";
import { LOWER } from "./random.js";

const addHeader = (header, generateLine) => (row) => (row === 0 ? header : generateLine(row));

/** `path,bytes,agent`. Most agents are distinct, so that grouping by agent first would save few calls. */
export const requests = defineInput("requests.csv", 2e6, (random) => {
  const paths = random.generateWords(5000, LOWER, 5, 12);
  const getBuild = () => `${random.nextInt(100, 140)}.0.${random.nextInt(4000, 7000)}.${random.nextInt(0, 200)}`;
  const getRelease = () => `${random.nextInt(10, 18)}.${random.nextInt(0, 6)}`;
  const webkit = "AppleWebKit/537.36 (KHTML, like Gecko)";
  const templates = [
    () => `(Windows NT 10.0; Win64; x64) ${webkit} Chrome/${getBuild()} Safari/537.36`,
    () => `(Macintosh; Intel Mac OS X 10_15_7) ${webkit} Chrome/${getBuild()} Safari/537.36`,
    () => `(Linux; Android ${random.nextInt(9, 16)}; K) ${webkit} Chrome/${getBuild()} Mobile Safari/537.36`,
    () =>
      `(iPhone; CPU iPhone OS 17_5 like Mac OS X) ${webkit} Version/${getRelease()} Mobile/${getBuild()} Safari/604.1`,
    () => `(X11; Linux x86_64; rv:${getRelease()}) Gecko/20100101 Firefox/${getBuild()}`,
    () => `(Windows NT 6.1; Win64; x64) ${webkit} Chrome/${getBuild()} Safari/537.36 OPR/${getBuild()}`,
    () => `(compatible; Googlebot/2.1; +http://www.google.com/bot.html) Chrome/${getBuild()}`,
  ];
  return addHeader(
    "path,bytes,agent",
    () => `/${random.pickZipf(paths)},${random.nextInt(200, 90_000)},"Mozilla/5.0 ${random.pickZipf(templates)()}"`,
  );
});

/** `id,text`. A third of the texts repeat a recent one, with other letter case and punctuation. */
export const documents = defineInput("documents.csv", 400e3, (random) => {
  const words = random.generateWords(50_000, LOWER, 2, 10);
  const recentTexts = [];
  return addHeader("id,text", (row) => {
    if (row > 1 && random.nextBoolean(1 / 3)) return `${row},"${random.pickItem(recentTexts).toUpperCase()}!"`;
    const sentence = () => Array.from({ length: random.nextInt(5, 20) }, () => random.pickZipf(words)).join(" ");
    const text = Array.from({ length: random.nextInt(3, 15) }, sentence).join(". ");
    recentTexts[Math.min(recentTexts.length, random.nextInt(0, 9999))] = text;
    return `${row},"${text}"`;
  });
});

/** `user,time,action`, in no order, with 20 rows per user on average. Times are distinct. */
export const clicks = defineInput("clicks.csv", 5e6, (random, rowCount) => {
  const actions = ["view", "cart", "purchase", "remove"];
  const stride = 15_485_863;
  return addHeader(
    "user,time,action",
    (row) => `u${random.nextInt(1, Math.ceil(rowCount / 20))},${(row * stride) % rowCount},${random.pickZipf(actions)}`,
  );
});
