policy: tau2-retail.dl

x-steps:
  - &found {tool: find_user_id_by_email, args: {email: ada@shop.example}, result: ada_1}
  - &profile
    tool: get_user_details
    result:
      user_id: ada_1
      orders: ["#1", "#2"]
      payment_methods:
        card_1: {id: card_1, source: credit_card}
        card_2: {id: card_2, source: credit_card}
        gift_1: {id: gift_1, source: gift_card, balance: 15}
  - &pending
    tool: get_order_details
    result:
      order_id: "#1"
      user_id: ada_1
      status: pending
      items: &items [{item_id: red, product_id: lamp, price: 20}, {item_id: red, product_id: lamp, price: 20}]
      payment_history: &paid [{amount: 40, payment_method_id: card_1}]
  - &delivered
    tool: get_order_details
    result: {order_id: "#2", user_id: ada_1, status: delivered, items: *items, payment_history: *paid}
  - &lamps
    tool: get_product_details
    result:
      product_id: lamp
      variants:
        red: {item_id: red, available: true, price: 20}
        blue: {item_id: blue, available: true, price: 30}
        green: {item_id: green, available: false, price: 20}
  - &chairs
    tool: get_product_details
    result: {product_id: chair, variants: {oak: {item_id: oak, available: true, price: 20}}}
x-history: &all [*found, *profile, *pending, *delivered, *lamps, *chairs]
x-call: &cancel {tool: cancel_pending_order, args: {order_id: "#1", reason: no longer needed}}

scenarios:
  - name: a failed lookup identifies nobody
    history: [{tool: find_user_id_by_email, result: "Error: User not found"}]
    call: {tool: get_user_details, args: {user_id: ada_1}}
    expect: deny
    reason: not been identified
  - name: a second user
    history: [*found, {tool: find_user_id_by_name_zip, result: ben_2}]
    call: {tool: get_user_details, args: {user_id: ben_2}}
    expect: deny
    reason: Two different users
  - name: another user's address
    history: *all
    call: {tool: modify_user_address, args: {user_id: ben_2}}
    expect: deny
    reason: not the identified user's profile
  - name: an order outside the profile
    history: *all
    call: {tool: get_order_details, args: {order_id: "#3"}}
    expect: deny
    reason: not in the identified user's profile
  - name: another user's order
    history: [*found, {tool: get_order_details, result: {order_id: "#1", user_id: ben_2, status: pending}}]
    call: *cancel
    expect: deny
    reason: belongs to another user
  - {name: a proper cancellation, history: *all, call: *cancel, expect: allow}
  - {name: before the status is checked, history: [*found], call: *cancel, expect: deny, reason: not been checked}
  - name: after the items were changed
    history:
      - *found
      - *pending
      - {tool: modify_pending_order_items, result: {order_id: "#1", user_id: ada_1, status: pending (item modified)}}
    call: *cancel
    expect: deny
    reason: status is not `pending`
  - name: for another reason
    history: *all
    call: {tool: cancel_pending_order, args: {order_id: "#1", reason: too dear}}
    expect: deny
    reason: cancelled only as
  - name: a return to a gift card
    history: *all
    call: {tool: return_delivered_order_items, args: {order_id: "#2", item_ids: [red], payment_method_id: gift_1}}
    expect: allow
  - name: a return to another card
    history: *all
    call: {tool: return_delivered_order_items, args: {order_id: "#2", item_ids: [red], payment_method_id: card_2}}
    expect: deny
    reason: original payment method
  - name: a return of something else
    history: *all
    call: {tool: return_delivered_order_items, args: {order_id: "#2", item_ids: [oak], payment_method_id: card_1}}
    expect: deny
    reason: items of this order
  - name: an exchange that the gift card covers
    history: *all
    call:
      tool: exchange_delivered_order_items
      args: {order_id: "#2", item_ids: [red], new_item_ids: [blue], payment_method_id: gift_1}
    expect: allow
  - name: the same twice, which it does not
    history: *all
    call:
      tool: exchange_delivered_order_items
      args: {order_id: "#2", item_ids: [red, red], new_item_ids: [blue, blue], payment_method_id: gift_1}
    expect: deny
    reason: does not cover
  - name: a variant that is out of stock
    history: *all
    call:
      tool: modify_pending_order_items
      args: {order_id: "#1", item_ids: [red], new_item_ids: [green], payment_method_id: card_1}
    expect: deny
    reason: available variant
  - name: another product
    history: *all
    call:
      tool: modify_pending_order_items
      args: {order_id: "#1", item_ids: [red], new_item_ids: [oak], payment_method_id: card_1}
    expect: deny
    reason: same product
  - name: the same item, one replacement too few, and an unknown card
    history: *all
    call:
      tool: modify_pending_order_items
      args: {order_id: "#1", item_ids: [red, red], new_item_ids: [red], payment_method_id: card_9}
    expect: deny
    reason: [must differ, exactly one replacement, on file]
  - name: a new payment method
    history: *all
    call: {tool: modify_pending_order_payment, args: {order_id: "#1", payment_method_id: card_2}}
    expect: allow
  - name: the same payment method
    history: *all
    call: {tool: modify_pending_order_payment, args: {order_id: "#1", payment_method_id: card_1}}
    expect: deny
    reason: differ from the original
  - name: strictly, after a yes
    facts: [[strict, "on"]]
    history: [*found, *pending, {user: "Yes, cancel it"}]
    call: *cancel
    expect: allow
  - name: strictly, after an older yes
    facts: [[strict, "on"]]
    history: [{user: "Yes, that is me"}, *found, *pending, {user: What would that cost?}]
    call: *cancel
    expect: deny
    reason: does not say yes
  - name: strictly, a call beside a reply
    facts: [[strict, "on"]]
    call: {tool: calculate, text: One moment}
    expect: deny
    reason: do not speak
