//! Delegates and slots as fields of a class.

use lua_bridge::{Class, Delegate, Env, Multicast, Obj, Result, Slot, Table};

use crate::env;

#[derive(Class, Default)]
#[lua(rename_all = "PascalCase")]
struct Button {
    #[lua(params(x, y))]
    on_click: Multicast<(i32, i32)>,
    #[lua(name = "Allows")]
    filter: Delegate<(i32,), bool>,
    on_close: Delegate<()>,
    user_data: Slot<Table>,
    #[lua(read_only)]
    tag: Slot<i32>,
}

fn button() -> Result<(Env, Obj<Button>)> {
    let mut env = env();
    let button = env.spawn(Button::default())?;
    env.set_global("button", button)?;
    Ok((env, button))
}

#[test]
fn a_multicast_has_an_accessor_and_parameter_names() -> Result<()> {
    let (mut env, button) = button()?;
    env.exec("button.OnClick:Add(function(x, y) clicked = x - y end)")?;
    Button::on_click(button).broadcast(&mut env, (5, 3))?;
    assert_eq!(env.global::<i32>("clicked")?, 2);
    env.exec("fails('(y)', function() button.OnClick:Broadcast(1, 'two') end)")
}

#[test]
fn a_delegate_has_an_accessor_with_its_result_type() -> Result<()> {
    let (mut env, button) = button()?;
    env.exec("button.Allows:Bind(function(n) return n > 1 end)")?;
    assert_eq!(Button::filter(button).execute(&mut env, (2,))?, Some(true));
    assert_eq!(Button::on_close(button).execute(&mut env, ())?, None::<()>);
    Ok(())
}

#[test]
fn a_slot_has_an_accessor_and_can_be_read_only() -> Result<()> {
    let (mut env, button) = button()?;
    Button::tag(button).set(&mut env, 9)?;
    env.exec(
        "button.UserData = { button.Tag }; fails('read-only', function() button.Tag = 1 end)",
    )?;
    let data = Button::user_data(button).get(&mut env)?.unwrap();
    assert_eq!(data.get::<i32>(&mut env, 1)?, 9);
    Ok(())
}
