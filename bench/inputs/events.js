// Generated events in the shape of GitHub's archive: a common envelope, a payload for each type, and optional members.
import { defineInput } from "./define-input.js";
import { LOWER } from "./random.js";

const EVENT_COUNT = 300_000;
const API = "https://api.example.com";
const HEX = "0123456789abcdef";
const START_TIME = Date.UTC(2026, 0, 1);

class EventGenerator {
  constructor(random) {
    this.random = random;
    this.words = [...random.generateWords(5000, LOWER, 2, 9), "café", "修复", "🎉"];
    this.users = random
      .generateWords(60_000, `${LOWER}0123`, 5, 14)
      .map((login, index) => ({ login, id: 977 * index }));
    this.repositories = random.generateWords(40_000, `${LOWER}-`, 4, 20).map((name, index) => {
      const owner = random.pickItem(this.users);
      return { id: 15_013 * index, name: `${owner.login}/${name}`, owner, hasOrganization: random.nextBoolean(0.3) };
    });
  }

  generateEvent(index) {
    const { random } = this;
    const actor = random.pickZipf(this.users);
    const repository = random.pickZipf(this.repositories);
    const url = `${API}/repos/${repository.name}`;
    const time = `${new Date(START_TIME + 250 * index).toISOString().slice(0, 19)}Z`;
    const [type, payload] = this.generatePayload(repository, url, time);
    return {
      id: String(45_000_000_000 + 7 * index),
      type,
      actor: { ...describeAccount(actor, "users"), display_login: actor.login },
      repo: { id: repository.id, name: repository.name, url },
      payload,
      public: true,
      created_at: time,
      org: repository.hasOrganization ? describeAccount(repository.owner, "orgs") : undefined,
    };
  }

  generatePayload(repository, url, time) {
    const { random } = this;
    const draw = random.nextFloat();
    if (draw < 0.55) return ["PushEvent", this.generatePush(repository, url)];
    if (draw < 0.65) return ["WatchEvent", { action: "started" }];
    if (draw < 0.76) {
      const description = random.nextBoolean(0.5) ? this.generateText(8) : null;
      return [
        "CreateEvent",
        { ref: random.pickItem(this.words), ref_type: "branch", description, pusher_type: "user" },
      ];
    }
    const action = random.pickItem(["opened", "closed", "reopened"]);
    const issue = this.generateIssue(url, time);
    if (draw < 0.82) return ["IssuesEvent", { action, issue }];
    if (draw < 0.9) {
      const comment = { id: random.nextInt(1, 2e9), user: this.generateUser(), body: this.generateText(60) };
      return ["IssueCommentEvent", { action: "created", issue, comment }];
    }
    const generateBranch = () => ({
      ref: random.pickItem(this.words),
      sha: random.generateText(HEX, 40),
      user: this.generateUser(),
      repo: { id: repository.id, full_name: repository.name, fork: false, topics: [], size: random.nextInt(0, 1e5) },
    });
    const changes = { additions: random.nextInt(0, 900), deletions: random.nextInt(0, 400) };
    const pullRequest = { ...issue, head: generateBranch(), base: generateBranch(), merged: draw < 0.94, ...changes };
    return ["PullRequestEvent", { action, number: issue.number, pull_request: pullRequest }];
  }

  generatePush(repository, url) {
    const { random } = this;
    const commits = Array.from({ length: random.nextBoolean(0.7) ? 1 : random.nextInt(2, 6) }, () => {
      const sha = random.generateText(HEX, 40);
      const { login } = random.pickZipf(this.users);
      const author = { email: `${login}@example.com`, name: login };
      return {
        sha,
        author,
        message: this.generateText(16),
        distinct: random.nextBoolean(0.9),
        url: `${url}/commits/${sha}`,
      };
    });
    return {
      repository_id: repository.id,
      push_id: random.nextInt(2e10, 3e10),
      size: commits.length,
      ref: "refs/heads/main",
      head: commits.at(-1).sha,
      before: random.generateText(HEX, 40),
      commits,
    };
  }

  generateIssue(url, time) {
    const { random } = this;
    const number = random.nextInt(1, 9999);
    const generateLabel = () => ({
      name: random.pickZipf(this.words),
      color: random.generateText(HEX, 6),
      default: false,
    });
    return {
      url: `${url}/issues/${number}`,
      comments_url: `${url}/issues/${number}/comments`,
      id: random.nextInt(1, 3e9),
      number,
      title: this.generateText(9),
      user: this.generateUser(),
      labels: Array.from({ length: random.nextInt(0, 3) }, generateLabel),
      state: random.pickItem(["open", "closed"]),
      locked: false,
      assignee: random.nextBoolean(0.2) ? this.generateUser() : null,
      comments: random.nextInt(0, 30),
      created_at: time,
      closed_at: random.nextBoolean(0.4) ? time : null,
      body: random.nextBoolean(0.9) ? this.generateText(150) : null,
      reactions: { total_count: 0, "+1": 0, "-1": 0, laugh: 0, heart: 0 },
    };
  }

  generateUser() {
    const user = this.random.pickZipf(this.users);
    const account = describeAccount(user, "users");
    const links = ["followers", "gists", "starred", "repos", "events"].map((name) => [
      `${name}_url`,
      `${account.url}/${name}`,
    ]);
    return { ...account, ...Object.fromEntries(links), type: "User", site_admin: false };
  }

  /** Up to `maxWordCount` words, with line breaks and quotes, which JSON escapes. */
  generateText(maxWordCount) {
    const { random } = this;
    const generateWord = () => {
      const word = random.pickZipf(this.words);
      return random.nextBoolean(0.93) ? word : random.pickItem([`${word}.\r\n`, `${word}\n\n`, `"${word}"`]);
    };
    return Array.from({ length: random.nextInt(1, maxWordCount) }, generateWord).join(" ");
  }
}

function describeAccount({ id, login }, kind) {
  return {
    id,
    login,
    gravatar_id: "",
    url: `${API}/${kind}/${login}`,
    avatar_url: `https://avatars.example.com/u/${id}?`,
  };
}

export const events = defineInput("events.jsonl", EVENT_COUNT, (random) => {
  const generator = new EventGenerator(random);
  return (index) => JSON.stringify(generator.generateEvent(index));
});
