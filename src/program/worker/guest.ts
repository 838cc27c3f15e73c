// This function runs inside QuickJS, beside the model's code. It gets there as source text, so it can use no import.
// The program could tamper with all of it, so nothing here is a guard: the agent judges each call that comes out.
import type { Delivery, HostFunction } from "./messages.ts";

export function guest(host: (name: HostFunction, ...texts: string[]) => string) {
  const { parse, stringify } = JSON;

  // A placeholder stands for the value of a write that a rehearsal has not run. Every part of it is itself, and every
  // text that is made from it holds the marker, which no change of case or trimming removes.
  const MARKER = "\uF8FF\uE000\uF8FF";
  let isRehearsal = false;
  let followsGuess = false;
  const placeholder: unknown = new Proxy(() => {}, {
    apply: () => placeholder,
    get(_, key) {
      if (key === "then") return undefined;
      followsGuess = true;
      if (key === Symbol.toPrimitive || key === "toJSON") return () => MARKER;
      return key === Symbol.iterator ? () => [placeholder].values() : placeholder;
    },
  });

  /** `JSON.stringify` would show each of these as `{}`. */
  function shown(_: string, value: unknown): unknown {
    if (value instanceof Promise) return "[a promise, which was not awaited]";
    if (value instanceof Error) return { ...value, message: value.message };
    if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) return String(value);
    return value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : value;
  }

  function show(value: unknown): string {
    if (typeof value !== "object" || value instanceof Error) return String(value);
    return stringify(value, shown);
  }

  /** Refuses what JSON would drop or turn into `null` or `{}`, because a tool would then act on a wrong input. */
  function checked(this: object, key: string, value: unknown): unknown {
    const isItem = Array.isArray(this);
    const fault = faultOf(value, Reflect.get(this, key), isItem);
    if (!fault) return value;
    // Arithmetic on a placeholder gives NaN, and a date that is made from one is invalid.
    if (isRehearsal) return MARKER;
    throw new TypeError(`${isItem ? `Item ${key} of a list in the input` : `The input ${key}`.trim()} is ${fault}.`);
  }

  /** `given` is the value before its `toJSON`. A field that is undefined is simply left out, as in any request. */
  function faultOf(value: unknown, given: unknown, isItem: boolean): string | undefined {
    if (value === undefined) return isItem ? "undefined" : undefined;
    if (value === null) return given instanceof Date ? "an invalid date" : undefined;
    if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value);
    if (typeof value === "string" || typeof value === "boolean" || Array.isArray(value)) return undefined;
    if (value instanceof Promise) return "a promise. Await it first";
    const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
    return kind === "Object" ? undefined : `of the type ${kind}, which JSON cannot hold`;
  }

  interface OpenCall {
    readonly index: number;
    readonly name: string;
    /** Where the program made the call. An error for each of thousands of open calls would take far more memory. */
    readonly line: number;
    resolve(value: unknown): void;
    reject(error: Error): void;
    isAwaited?: boolean;
    hasFailed?: boolean;
  }
  const open = new Map<number, OpenCall>();
  let count = 0;
  let answered = 0;

  /** Notes whether the program waits for the call, since a failure that nothing waits for has not been seen. */
  class CallPromise extends Promise<unknown> {
    call?: OpenCall;

    static override get [Symbol.species]() {
      return Promise;
    }

    // biome-ignore lint/suspicious/noThenProperty: it is a promise.
    override then<Value = unknown, Caught = never>(
      onValue?: ((value: unknown) => Value | PromiseLike<Value>) | null,
      onError?: ((error: unknown) => Caught | PromiseLike<Caught>) | null,
    ): Promise<Value | Caught> {
      if (this.call?.hasFailed) host("saw-failure", String(this.call.index));
      if (this.call) this.call.isAwaited = true;
      return super.then(onValue, onError);
    }
  }

  function callTool(name: string, given: unknown = {}): Promise<unknown> {
    const json = stringify(given, checked) ?? "null";
    host("call", name, isRehearsal && json.includes(MARKER) ? "" : json, String(followsGuess));
    followsGuess = false;
    const index = count++;
    const line = lineOf(new Error());
    const promise = new CallPromise((resolve, reject) => open.set(index, { index, name, line, resolve, reject }));
    promise.call = open.get(index);
    return promise;
  }

  function offerTools(names: readonly string[]): void {
    const known = Object.fromEntries(names.map((name) => [name, (input: unknown) => callTool(name, input)]));
    const tools = new Proxy(known, {
      get(_, name) {
        if (typeof name === "symbol" || name in known || name === "then" || name === "toJSON")
          return Reflect.get(known, name);
        return () => {
          const similar = names.filter((it) => it.includes(name) || name.includes(it));
          const hint = similar.length > 0 ? `Did you mean ${similar.join(" or ")}?` : "Object.keys(tools) lists them.";
          throw new TypeError(`A program has no tool named ${name}. ${hint}`);
        };
      },
    });
    const log = (...values: unknown[]): void => void host("log", values.map(show).join(" "));
    Object.assign(globalThis, { tools, console: { log, info: log, warn: log, error: log, debug: log, table: log } });
  }

  /** These slips raise no error in JavaScript. With the first, a job would act on every item and not on the chosen ones. */
  function refuseMissingAwaits(): void {
    const searches = ["filter", "find", "findIndex", "findLast", "findLastIndex", "some", "every"];
    for (const name of [...searches, "sort", "toSorted"]) {
      const original = Reflect.get(Array.prototype, name);
      function value(this: unknown, callback: unknown, self: unknown): unknown {
        if (typeof callback !== "function") return original.call(this, callback);
        return original.call(this, (first: unknown, second: unknown, list: unknown) => {
          const verdict = callback.call(self, first, second, list);
          if (!(verdict instanceof Promise)) return verdict;
          throw new TypeError(`${name} cannot wait for a promise. Get the values with Promise.all first.`);
        });
      }
      Object.defineProperty(Array.prototype, name, { value });
    }
    Reflect.set(Promise.prototype, Symbol.toPrimitive, () => {
      throw new TypeError("A promise was used as a text or a number. Await it first.");
    });
  }

  /** QuickJS would round long integers, sort by code point, and ignore locales, all in silence. */
  function replaceWrongBuiltIns(): void {
    JSON.parse = (text, reviver) => {
      if (text && typeof text === "object") throw new TypeError("JSON.parse was given a value that is already parsed.");
      return parse(/\d{16}/.test(text) ? host("quoteLongIntegers", String(text)) : text, reviver);
    };
    const noLocales = (name: string): Error => new TypeError(`${name} takes no locale or options in a program.`);
    String.prototype.localeCompare = function (other: string, ...options: unknown[]) {
      if (options.some((option) => option !== undefined)) throw noLocales("localeCompare");
      return Number(host("compare", String(this), String(other)));
    };
    BigInt.prototype.toLocaleString = () => {
      throw new TypeError("A BigInt has no toLocaleString in a program.");
    };
    for (const { prototype } of [Number, Date, Array]) {
      for (const name of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]) {
        const original = Reflect.get(prototype, name);
        if (!original) continue;
        function value(this: unknown, ...options: unknown[]): unknown {
          if (options.some((option) => option !== undefined)) throw noLocales(name);
          if (Array.isArray(this)) return original.call(this);
          return host("localize", this instanceof Date ? name : "number", String(Number(this)));
        }
        Object.defineProperty(prototype, name, { value, writable: true, configurable: true });
      }
    }
  }

  /** The innermost line of the program in an error's stack, or 0 if it has none. */
  const lineOf = ({ stack = "" }: Error): number => Number(/\bprogram:(\d+)/.exec(stack)?.[1] ?? 0);

  /** Names the error and, if its stack has one, its line in the program. */
  function describe(error: unknown): string {
    if (!(error instanceof Error)) return `It threw ${show(error)}`;
    const line = lineOf(error);
    const text = "denied" in error ? error.message : String(error);
    const isMissing = /\b(require|fetch|process|setTimeout|structuredClone|Intl|URL|Buffer) is not defined|load module/;
    const isInCode = error instanceof SyntaxError && !/<input>|JSON/.test(`${error.stack}${text}`);
    const needsHint = isMissing.test(text) || isInCode;
    const hint = needsHint ? ". A program has only plain JavaScript and its tools, with no imports or types." : "";
    return `${line ? `Line ${line}: ` : ""}${text}${hint}`;
  }

  return {
    describe,
    prepare(names: string): void {
      offerTools(parse(names));
      replaceWrongBuiltIns();
      refuseMissingAwaits();
    },
    watch(main: Promise<unknown>): void {
      main
        .then((value) => host("return", value === undefined ? "" : show(value)))
        .catch((error) => host("throw", describe(error)));
    },
    deliver(kind: Delivery["kind"], body: string): void {
      const call = open.get(answered);
      open.delete(answered++);
      if (!call) return;
      if (kind === "error" || kind === "denied") {
        call.hasFailed = true;
        if (call.isAwaited) host("saw-failure", String(call.index));
        const error = new Error(`${call.name}: ${body}`);
        call.reject(Object.assign(error, { stack: `    at program:${call.line}`, denied: kind === "denied" }));
      } else if (kind === "placeholder") {
        isRehearsal = true;
        call.resolve(placeholder);
      } else call.resolve(kind === "json" ? parse(body) : body);
    },
  };
}
