//! The kinds of member in an exported `impl` block.

use lua_bridge::{Member, Operator, Result, Struct, export};

use crate::{env, member_names};

#[derive(Struct, Clone, Copy)]
struct Money {
    cents: i64,
}

#[export(rename_all = "PascalCase")]
impl Money {
    const ONE_CENT: Self = Self { cents: 1 };
    const SYMBOL: &str = "$";
    #[lua(name = "coins")]
    const DENOMINATIONS: &[i32] = &[1, 5];
    #[lua(skip)]
    const RATE: i64 = 100;

    #[lua(constructor)]
    fn new(cents: i64) -> Self {
        Self { cents }
    }

    #[lua(setter)]
    fn set_whole_units(&mut self, units: i64) {
        self.cents = units * Self::RATE;
    }

    #[lua(getter)]
    fn whole_units(&self) -> i64 {
        self.cents / Self::RATE
    }

    #[lua(getter, name = "Owing")]
    fn is_negative(this: Self) -> bool {
        this.cents < 0
    }

    #[lua(operator = "add")]
    fn plus(self, other: Self) -> Self {
        Self::new(self.cents + other.cents)
    }

    #[lua(operator = "mul")]
    fn times(factor: i64, money: &Self) -> Self {
        Self::new(factor * money.cents)
    }

    #[lua(operator = "tostring")]
    fn show(&self) -> String {
        self.format(Self::SYMBOL)
    }

    #[lua(skip)]
    fn format(&self, symbol: impl std::fmt::Display) -> String {
        format!("{symbol}{}", self.whole_units())
    }
}

#[export]
impl Money {
    fn doubled(self) -> Self {
        self.plus(self)
    }
}

#[derive(Struct, Clone)]
struct Switch;

#[export(manual = switch)]
impl Switch {
    #[cfg(not(test))]
    const ABSENT: Unknown = unknown();

    /// Absent.
    #[cfg(not(test))]
    fn mode(_: Unknown) {}

    /// Present.
    #[cfg(test)]
    fn mode() {}

    #[lua(getter)]
    fn level(&self) -> i32 {
        1
    }

    #[cfg(not(test))]
    #[lua(setter)]
    fn set_level(&mut self, _: Unknown) {}

    #[cfg(not(test))]
    #[lua(overridable)]
    fn flip(this: Obj<Self>, lua: &mut Lua) -> Result<Unknown> {}
}

#[test]
fn constants_are_on_the_type() -> Result<()> {
    env().exec(
        "local Money = Host.Money
         assert(Money.OneCent.cents == 1 and Money.Symbol == '$' and Money.coins[2] == 5)",
    )
}

#[test]
fn skipped_members_are_hidden() -> Result<()> {
    env().exec("assert(Host.Money.Rate == nil and Host.Money.Format == nil)")
}

#[test]
fn a_getter_and_a_setter_make_one_property() -> Result<()> {
    env().exec(
        "local money = Host.Money(250)
         assert(money.WholeUnits == 2 and money.Owing == false)
         money.WholeUnits = -3
         assert(money.cents == -300 and money.Owing)
         fails('read-only', function() money.Owing = false end)",
    )
}

#[test]
fn operators_get_their_operands_in_order() -> Result<()> {
    env().exec("assert(tostring(3 * Host.Money(100) + Host.Money(200)) == '$5')")
}

#[test]
fn several_blocks_extend_one_type() -> Result<()> {
    env().exec("assert(Host.Money(100):doubled().WholeUnits == 2)")
}

#[test]
fn cfg_removes_members() {
    let def = switch();
    assert_eq!(member_names(&def), ["mode", "level"]);
    assert!(matches!(&def.members()[0], Member::Function(mode) if mode.doc() == "Present."));
    assert!(matches!(&def.members()[1], Member::Property(level) if level.is_read_only()));
}

#[test]
fn each_operator_name_gives_its_metamethod() {
    macro_rules! check {
        ($($function:ident $name:literal)*) => {
            #[export(manual = operators)]
            impl Operand {
                $(#[lua(operator = $name)] fn $function(&self) {})*
            }
            let def = operators();
            let declared: Vec<_> = def.operators().iter().map(|it| Some(it.0)).collect();
            assert_eq!(declared, [$(Operator::from_metamethod(concat!("__", $name))),*]);
        };
    }

    #[derive(Struct, Clone)]
    struct Operand;

    check!(a "add" b "sub" c "mul" d "div" e "idiv" f "mod" g "pow" h "unm" i "band" j "bor"
        k "bxor" l "bnot" m "shl" n "shr" o "concat" p "len" q "eq" r "lt" s "le" t "call"
        u "tostring");
}
