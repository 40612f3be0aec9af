import { parse } from "acorn";
import { describe, expect, test, vi } from "vitest";
import {
  annotateNumber,
  bind,
  createVariable,
  defineConstant,
  joinCode,
  js,
  literal,
  splitStatements,
} from "../../src/codegen/code.ts";
import { compileCode } from "../../src/codegen/compile.ts";
import { findFreeVariables } from "../../src/codegen/scope-analysis.ts";

describe("js templates", () => {
  test("reject a string, and Code rejects an untagged template", () => {
    expect(() => js`${"process.exit()"}`).toThrow(/string process.exit\(\).*literal\(\)/);
    expect(() => `${js`1`}`).toThrow(/converted to a string/);
  });

  test.each(['"; throw 1; "', "*/ + 1 /*", "a\nb\u2028c", "__proto__", "", "1"])("treat %j as data", (text) => {
    const variable = createVariable(text);
    const code = js`(${variable}) => [${literal(text)}, ${bind(7, text)}, ${annotateNumber(8, text)}, ${variable}]`;
    expect(compileCode(text, code)(9)).toEqual([text, 7, 8, 9]);
  });

  test("keep the value of every number", () => {
    const numbers = [-1, -0, 0.1, 1e21, NaN, -Infinity];
    expect(compileCode("numbers", js`[${joinCode(numbers)}]`)).toEqual(numbers);
    expect(compileCode("numbers", js`1-${-2}**2`)).toBe(-3);
  });

  test("omit false and undefined", () => {
    expect(compileCode("list", js`[${joinCode([false, 1, undefined, 2])}${false}]`)).toEqual([1, 2]);
  });
});

describe("compileCode", () => {
  test("gives equal names distinct identifiers", () => {
    const [first, second] = [createVariable("x"), createVariable("x")];
    const bindings = joinCode([bind(3, "x"), bind(4, "x"), bind(5, "x$2"), bind(6, "x2")]);
    expect(compileCode("names", js`(${first}, ${second}) => [${first}, ${second}, ${bindings}]`)(1, 2)).toEqual([
      1, 2, 3, 4, 5, 6,
    ]);
  });

  test("evaluates equal definitions once, after those that they use", () => {
    const createList = vi.fn(() => []);
    const generateList = () => defineConstant("list", js`${bind(createList)}()`);
    const wrapper = defineConstant("wrapper", js`[${generateList()}]`);
    const isShared = compileCode("definitions", js`() => ${wrapper}[0] === ${generateList()}`);
    expect([isShared(), isShared()]).toEqual([true, true]);
    expect(createList).toHaveBeenCalledOnce();
  });

  test("returns the same function for the same owner and bound values", () => {
    const [owner, value] = [{}, {}];
    const compile = (bound, owner) => compileCode("owner", js`() => ${bind(bound, "value")}`, owner);
    expect(compile(value, owner)).toBe(compile(value, owner));
    expect(compile(value, {})).not.toBe(compile(value, owner));
    expect(compile(1, owner)()).toBe(1);
  });

  test.each([0, 10, 11, 25])("runs %i split statements in order", (count) => {
    const indexes = Array.from({ length: count }, (_, index) => index);
    const statements = indexes.map((index) => js`list.push(${index});`);
    const fill = compileCode("split", js`(list) => { ${splitStatements("fill", statements, js`list`)} return list; }`);
    expect(fill([])).toEqual(indexes);
    expect(String(fill).includes("push")).toBe(count > 0 && count <= 10);
  });

  test("reports a variable that a split function is not passed", () => {
    const body = splitStatements("fill", Array(11).fill(js`list.push(item);`), js`list`);
    expect(() => compileCode("split", js`(list, item) => { ${body} }`)).toThrow(
      /"split" uses undeclared variables: item\./,
    );
  });

  test("includes the source in a syntax error", () => {
    expect(() => compileCode("broken", js`(a b) => 1`)).toThrow(/"broken" does not parse.*\(a b\) => 1/s);
  });
});

test.each([
  ["(a, { b, c: [d = e], [f]: g }, ...h) => a + b + c + d + g + h", ["e", "f", "c"]],
  ["() => { { let a; var b; } return a + b; }", ["a"]],
  ["() => { () => { var a; }; return a; }", ["a"]],
  ["() => { for (const a of b) a; for (let c = 0; ; ) c; return c; }", ["b", "c"]],
  ["() => { outer: for (;;) try { a.b[c]; break outer; } catch (d) { ({ d, e, f: 1 }); } }", ["a", "c", "e"]],
  ["(function a() { return a(arguments, new.target, b); function b() {} })", []],
  ["() => { switch (a) { case 1: class B { c = d; } new B(); } return arguments; }", ["a", "d", "arguments"]],
])("the free variables of %s are %j", (source, names) => {
  expect([...findFreeVariables(parse(source, { ecmaVersion: "latest" }))]).toEqual(names);
});
